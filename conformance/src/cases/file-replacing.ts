// Checks what a Write does to the file that it replaces, and what running programs and other uploads see meanwhile.
import { randomUUID } from "node:crypto";
import type { Case } from "../case.ts";
import { expectContent, expectNames, fileCase, joinData } from "./support/files.ts";
import { linkTarget } from "./support/paths.ts";
import { GATE, openGate, range } from "./support/programs.ts";
import { start } from "./support/reader.ts";

const data = Buffer.from("new");
const bytes = (text: string): Buffer => Buffer.from(text);

export const fileReplacing: Case[] = [
  fileCase("write-zeros-and-absences", ["17.8"], async (t, files, at) => {
    await t.run(
      "printf old > emptied; chmod 755 emptied; touch -t 200001010000 emptied; cp -p emptied closed; : > now",
    );
    await files.write({ path: at("emptied") });
    await files.write({ path: at("closed"), data, mode: 0, modifiedAt: { seconds: 0n } });
    await files.write({ path: at("a/b/private"), createParents: true, mode: 0o600 });
    const [emptied, closed, parents, times = ""] = (
      await t.run(
        "stat -c '%a %s' emptied; stat -c '%a %s %Y' closed; echo $(stat -c %a a a/b); echo $(stat -c %Y now emptied)",
      )
    ).split("\n");
    t.equal("the mode and size after a Write of nothing", emptied, "755 0");
    t.equal("the mode, size and time after a Write with mode 0 and time 0", closed, "0 3 0");
    t.equal("the modes of the parents of a private file", parents, "755 755");
    const [now = 0, written = 0] = times.split(" ").map(Number);
    t.between("the time after a Write with none", written, now, Infinity);
  }),
  fileCase(
    "replace-in-one-step",
    ["17.8"],
    async (t, files, at) => {
      await t.run("printf 'the old content' > file");
      const reader = await start(t, t.sh(`exec 3< file; echo open; ${GATE}; cat <&3`));
      await reader.untilText("open\n");
      await files.write({ path: at("file"), data });
      await openGate(t);
      await reader.finish();
      t.bytes("what a program that had the file open read", reader.stdout, "open\nthe old content");
      await expectContent(t, "file", data);
    },
    ["exec"],
  ),
  fileCase(
    "replace-a-running-program",
    ["17.8"],
    async (t, files, at) => {
      await t.run("cp /bin/sh sh; chmod 755 sh; ln sh other");
      const reader = await start(t, t.sh('exec ./sh -c "$1"', `echo running; ${GATE}; echo unharmed`));
      await reader.untilText("running\n");
      await files.write({ path: at("sh"), data });
      await openGate(t);
      await reader.untilText("unharmed\n");
      t.equal(
        "the file, and its other name",
        await t.run(`cat sh; [ "$(cksum < other)" = "$(cksum < /bin/sh)" ] && stat -c ' %a %h' sh; :`),
        "new 755 1\n",
      );
    },
    ["exec"],
  ),
  fileCase("write-through-two-links", ["17.8"], async (t, files, at) => {
    await t.run('printf old > file; ln -s "$1" near; ln -s "$2" far', linkTarget(t, "file"), at("near"));
    const id = randomUUID();
    await files.write({ id, path: at("far"), data, more: true });
    await files.write({ id, offset: 3n, data });
    t.equal(
      "the file, and the links",
      await t.run("cat file; [ -L near ] && [ -L far ] && echo ' kept'; :"),
      "newnew kept\n",
    );
  }),
  fileCase("exclusive-writes", ["17.8"], async (t, files, at) => {
    await t.run('ln -s "$1" dangling', at("nowhere"));
    await t.rejects(
      "one over a link to nothing",
      files.write({ path: at("dangling"), exclusive: true }),
      "ALREADY_EXISTS",
    );
    const writes = range(0, 5).map((index) =>
      files.write({ path: at("lock"), data: bytes(`${index}`), exclusive: true }),
    );
    const outcomes = await Promise.allSettled(writes);
    const winners = range(0, 5).filter((index) => outcomes[index]?.status === "fulfilled");
    t.equal("how many of six at once succeeded", winners.length, 1);
    await expectContent(t, "lock", `${winners}`);
    await expectNames(t, "dangling", "lock");
  }),
  fileCase("upload-goes-by-its-first-piece", ["17.9", "17.10"], async (t, files, at) => {
    const id = randomUUID();
    await files.write({ id, path: at("file"), data, more: true, mode: 0o750, modifiedAt: { seconds: 5n } });
    await t.rejects("Stat before the last piece", files.stat({ path: at("file") }), "NOT_FOUND");
    await files.write({ id, offset: 3n, more: true });
    await files.write({ id, offset: 3n, data, mode: 0o600, modifiedAt: { seconds: 9n } });
    await files.abortWrite({ id });
    t.equal(
      "the file, after an abort that came too late",
      await t.run("cat file; stat -c ' %a %Y' file"),
      "newnew 750 5\n",
    );
    t.like("the last piece again", await files.write({ id, offset: 3n, data }), { file: { size: 6n } });
  }),
  fileCase("uploads-to-one-path", ["17.9", "17.10"], async (t, files, at) => {
    const [first, second] = [randomUUID(), randomUUID()];
    await files.write({ id: first, path: at("file"), data: bytes("aaa"), more: true });
    await files.write({ id: second, path: at("file"), data: bytes("bbbbbb"), more: true });
    await files.write({ id: second, offset: 6n, data: bytes("B") });
    await expectContent(t, "file", "bbbbbbB");
    await files.write({ id: first, offset: 3n, data: bytes("A") });
    await expectContent(t, "file", "aaaA");
    await expectNames(t, "file");
  }),
  fileCase("upload-with-a-hidden-gap", ["17.9", "17.10"], async (t, files, at) => {
    await t.run("printf old > file");
    const id = randomUUID();
    await files.write({ id, path: at("file"), data, more: true });
    // Bytes 3 to 5 never arrive, yet the pieces total nine bytes and the last ends at nine. Counting alone misses the
    // gap.
    for (const offset of [6n, 6n]) await files.write({ id, offset, data, more: true });
    await t.rejects("the last piece", files.write({ id, offset: 9n }), "INVALID_STATE");
    await t.rejects(
      "the missing piece, after that failure",
      files.write({ id, offset: 3n, data, more: true }),
      "INVALID_STATE",
    );
    const stray = files.write({ id: randomUUID(), instanceId: t.info.instanceId, offset: 3n, data, more: true });
    await t.rejects("a middle piece of no upload", stray, { code: "INTERRUPTED", field: "id" });
    await expectContent(t, "file", "old");
    await expectNames(t, "file");
  }),
  fileCase("first-piece-again", ["17.9"], async (t, files, at) => {
    const first = { id: randomUUID(), path: at("file"), data: bytes("abc"), more: true };
    const { id } = first;
    await files.write(first);
    await files.write({ id, offset: 3n, data: bytes("def"), more: true });
    // A late retry of the first piece must not restart the upload.
    await files.write(first);
    await files.write({ id, offset: 6n, data: bytes("g") });
    await expectContent(t, "file", "abcdefg");
  }),
  fileCase("special-file-is-not-opened", ["17.7"], async (t, files, at) => {
    // Opening a FIFO even briefly would release the writer that waits on it. So the writer's line shows that nothing
    // opened it.
    await t.run("mkfifo fifo; (echo sent > fifo) > /dev/null 2>&1 &");
    const path = at("fifo");
    const calls = {
      Read: () => files.read({ path }),
      ReadStream: () => joinData(files.readStream({ path })),
      "an upload": async () => {
        const id = randomUUID();
        await files.write({ id, path, data, more: true });
        await files.write({ id, offset: 3n });
      },
      ...(t.has("files.edit") && { "an append": () => files.write({ path, data, append: true }) }),
    };
    for (const [what, call] of Object.entries(calls))
      await t.rejects(what, t.within<unknown>(`the refusal of ${what}`, call()), {
        code: "IO_FAILED",
        errno: "EINVAL",
      });
    t.equal("what the waiting program sent", await t.within("the program that waited", t.run("cat fifo")), "sent\n");
  }),
];
