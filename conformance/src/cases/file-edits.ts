// Checks file versions, conditional writes (`if_version`), appends, and Edit, which replaces literal text. Concurrent
// changes must not lose updates, and a repeated change must be applied only once.
import { randomBytes, randomUUID } from "node:crypto";
import type { Case, Context } from "../case.ts";
import { crash } from "./support/crash.ts";
import { expectContent, expectNames, type FileClient, fileCase } from "./support/files.ts";
import { linkTarget } from "./support/paths.ts";
import { KiB } from "./support/programs.ts";
import { UNKNOWN_USER } from "./support/users.ts";

const OTHER_VERSION = { code: "INVALID_STATE", field: "if_version" } as const;
const data = Buffer.from("new");
const replacing = (old: string, replacement: string) => ({ old: Buffer.from(old), new: Buffer.from(replacement) });
const numbers = (count: number): number[] => Array.from({ length: count }, (_, index) => 100 + index);

const editCase: typeof fileCase = (name, rules, run, needs = []) =>
  fileCase(name, rules, run, ["files.edit", ...needs]);

export const fileEdits: Case[] = [
  editCase("versions", ["24.7"], async (t, files, at) => {
    await t.run("printf old > linked; ln linked other");
    for (const path of [at("plain"), at("linked")]) {
      const versions: string[] = [];
      const changes = [
        () => files.write({ path, data }),
        () => files.edit({ path, ...replacing("e", "e") }),
        () => files.write({ path, data, append: true }),
      ];
      for (const change of changes) {
        const { version } = await change();
        const others = [(await files.stat({ path })).version, (await files.read({ path })).version];
        t.equal("the versions from Stat and Read", others, [version, version]);
        versions.push(version);
      }
      for (const modifiedAt of [undefined, { seconds: 1n }])
        for (let round = 0; round < 8; round++) versions.push((await files.write({ path, data, modifiedAt })).version);
      await t.run('printf NEW 1<> "$1"', path);
      versions.push((await files.stat({ path })).version, "");
      t.equal("how many versions differ", new Set(versions).size, versions.length);
    }
    for (const path of [t.dir, "/proc/version"]) t.like(`Stat of ${path}`, await files.stat({ path }), { version: "" });
  }),
  editCase("version-stays", ["24.7", "24.8"], async (t, files, at) => {
    const path = at("file");
    const { version } = await files.write({ path, data });
    await t.rejects("an edit of nothing", files.edit({ path, ...replacing("x", "y") }), "INVALID_STATE");
    await t.rejects("a write for another version", files.write({ path, data, ifVersion: `${version}0` }));
    await t.rejects(
      "if_version with exclusive",
      files.write({ path, ifVersion: version, exclusive: true }),
      "INVALID_ARGUMENT",
    );
    await t.run('cat file > /dev/null; ln -s "$1" link', path);
    t.like("Stat through a link, after refusals and reads", await files.stat({ path: at("link") }), { version });
    await t.run("printf NEW > twin; touch -r file twin; mv twin file");
    await t.rejects(
      "a write over a twin of the same size and time",
      files.write({ path, data, ifVersion: version }),
      OTHER_VERSION,
    );
    await expectContent(t, "file", "NEW");
  }),
  editCase("edit-is-literal", ["24.10", "24.11"], async (t, files, at) => {
    const path = at("file");
    const edits: [before: string, old: string, replacement: string, after: string][] = [
      ["a.c abc", "a.c", "\\1$1&", "\\1$1& abc"],
      ["A a", "a", "b", "A b"],
      ["a\r\nb a\nb", "a\nb", "c", "a\r\nb c"],
      ["\xfe\xff", "\xff", "\0\xfd", "\xfe\0\xfd"],
      ["aaab", "aab", "", "a"],
      ["whole", "whole", "", ""],
    ];
    const bytes = (text: string): Buffer => Buffer.from(text, "latin1");
    for (const [before, old, replacement, after] of edits) {
      await files.write({ path, data: bytes(before) });
      await files.edit({ path, old: bytes(old), new: bytes(replacement) });
      t.bytes(`${JSON.stringify(before)} after an edit`, (await files.read({ path })).data, bytes(after));
    }
    await files.write({ path, data: bytes("a-a"), modifiedAt: { seconds: 5n } });
    const { replaced, file } = await files.edit({ path, ...replacing("a", "aa"), all: true });
    t.equal("the count of replacements, where the new text holds the old", replaced, 2);
    t.between("the time after an edit", file?.modifiedAt?.seconds ?? 0, 6, Infinity);
    await expectContent(t, "file", "aa-aa");
  }),
  editCase("append-like-a-write", ["24.9", "24.12"], async (t, files, at) => {
    const append = { data, append: true };
    await files.write({ path: at("a/log"), ...append, createParents: true });
    await t.run('ln -s "$1" link', linkTarget(t, "a/log"));
    for (const id of ["", "", randomUUID()]) await files.write({ path: at("link"), ...append, id });
    const twice = { path: at("link"), ...append, id: randomUUID() };
    await Promise.all([files.write(twice), files.write(twice)]);
    await t.rejects(
      "an append with a time",
      files.write({ path: at("link"), ...append, modifiedAt: {} }),
      "INVALID_ARGUMENT",
    );
    const id = randomUUID();
    await files.write({ path: at("link"), ...append, id, more: true });
    await t.rejects("an append with a gap", files.write({ id, offset: 4n, data }), "INVALID_STATE");
    await expectContent(t, "a/log", "new".repeat(5));
  }),
  editCase("write-if-version", ["24.8"], async (t, files, at) => {
    const path = at("file");
    const { version: first } = await files.write({ path, data: Buffer.from("old") });
    const { version } = await files.write({ path, data, ifVersion: first });
    await t.rejects("a write", files.write({ path, ifVersion: first }), OTHER_VERSION);
    await t.rejects("an append", files.write({ path, data, append: true, ifVersion: first }), OTHER_VERSION);
    await t.rejects("an edit", files.edit({ path, ...replacing("e", "o"), ifVersion: first }), OTHER_VERSION);
    const missing = { path: at("missing"), data, ifVersion: first };
    await t.rejects("a missing file", files.write(missing), OTHER_VERSION);
    const { results } = await files.batch({ calls: [{ kind: { case: "write", value: missing } }] });
    t.like("the same in a batch", results, [{ kind: { value: { detail: { field: "if_version" } } } }]);

    const id = randomUUID();
    await files.write({ id, path, data, more: true, ifVersion: version });
    await t.run("printf NEW 1<> file");
    await t.rejects("an upload that a program overtook", files.write({ id, offset: 3n }), OTHER_VERSION);
    await expectContent(t, "file", "NEW");
    await expectNames(t, "file");
  }),
  editCase("one-version-one-winner", ["24.8"], async (t, files, at) => {
    await t.run("printf old > plain; printf old > linked; ln linked other; printf old > log");
    for (const names of [["plain"], ["linked", "other"], ["log"]]) {
      const [name = ""] = names;
      const { version: ifVersion } = await files.stat({ path: at(name) });
      const append = name === "log";
      const writes = numbers(12).map((number) =>
        files.write({
          path: at(names[number % names.length] ?? ""),
          data: Buffer.from(`${number}`),
          ifVersion,
          append,
        }),
      );
      const outcomes = await Promise.allSettled(writes);
      const winners = numbers(12).filter((_, index) => outcomes[index]?.status === "fulfilled");
      t.equal(`the writes to ${name} that succeeded`, winners.length, 1);
      for (const [index, write] of writes.entries())
        if (outcomes[index]?.status === "rejected") await t.rejects("another", write, OTHER_VERSION);
      await expectContent(t, name, `${append ? "old" : ""}${winners}`);
    }
  }),
  editCase("append", ["24.9"], async (t, files, at) => {
    const path = at("file");
    await files.write({ path, data, append: true, mode: 0o600 });
    const inode = await t.run("stat -c %i file");
    t.like("the answer", await files.write({ path, data, append: true, mode: 0o666 }), {
      file: { size: 6n, mode: 0o600 },
    });
    await files.write({ path, append: true });

    const [id, aborted, large] = [randomUUID(), randomUUID(), randomBytes(1500 * KiB)];
    for (const each of [id, aborted]) await files.write({ id: each, path, data, append: true, more: true });
    await t.run("printf ' program ' >> file");
    await files.abortWrite({ id: aborted });
    await files.write({ id, offset: 3n, data: large });
    await expectContent(t, "file", Buffer.concat([Buffer.from("newnew program new"), large]));
    t.equal("its inode", await t.run("stat -c %i file"), inode);
    await expectNames(t, "file");
  }),
  editCase("appends-at-once", ["24.9"], async (t, files, at) => {
    const program = t.run("i=200; while [ $i -lt 900 ]; do echo $i >> log; i=$((i + 1)); done");
    const lines = numbers(20).map((line) =>
      files.write({ path: at("log"), data: Buffer.from(`${line}\n`), append: true }),
    );
    await Promise.all([program, ...lines]);
    const wanted = numbers(800).filter((line) => line < 120 || line >= 200);
    t.equal("the lines", (await t.run("sort log")).trimEnd().split("\n").map(Number), wanted);
  }),
  editCase("edit", ["24.10"], async (t, files, at) => {
    const around = (text: string): Buffer => Buffer.from(`\xef\xbb\xbfa\r\n\xe9\0${text}\r\nno last newline`, "latin1");
    await files.write({ path: at("file"), data: around("old"), mode: 0o750 });
    await t.run('ln -s "$1" link', linkTarget(t, "file"));
    const answer = await files.edit({ path: at("link"), ...replacing("old", "$& new") });
    t.like("the answer", answer, { replaced: 1, file: { mode: 0o750, size: BigInt(around("$& new").length) } });
    await expectContent(t, "file", around("$& new"));
    await t.run("ln file other");
    await files.edit({
      path: at("file"),
      ...replacing("$& new", ""),
      ifVersion: (await files.stat({ path: at("file") })).version,
    });
    await expectContent(t, "other", around(""));
    t.equal("the mode and the count of names", await t.run("test -L link && stat -c '%a %h' file"), "750 2\n");

    const large = "0123456789abc".repeat(40_000);
    await files.write({ path: at("large"), data: Buffer.from(large) });
    const everywhere = await files.edit({ path: at("large"), ...replacing("c0123456789", "c0-c0"), all: true });
    t.equal("the count of replacements", everywhere.replaced, 39_999);
    await expectContent(t, "large", large.replaceAll("c0123456789", "c0-c0"));
    await expectNames(t, "file", "large", "link", "other");
  }),
  editCase(
    "edit-as-a-user",
    ["24.10", "17.13"],
    async (t, files, at) => {
      const change = { path: at("file"), ...replacing("e", "o") };
      await files.write({ path: change.path, data, user: UNKNOWN_USER, mode: 0o622 });
      await t.rejects("a user who may not read", files.edit({ ...change, user: "61236:61236" }), "PERMISSION_DENIED");
      await files.setAttributes({ path: change.path, mode: 0o644, user: "0" });
      await t.rejects("one who may not write", files.edit({ ...change, user: "61236:61236" }), "PERMISSION_DENIED");
      await files.edit({ ...change, user: "0" });
      t.equal("the file after root's edit", await t.run("cat file; stat -c ' %u:%g' file"), "now 61234:61235\n");
    },
    ["user"],
  ),
  editCase("edits-at-once", ["24.10"], async (t, files, at) => {
    const text = (mark: string): string =>
      numbers(20)
        .map((line) => `${line}${mark}\n`)
        .join("");
    await t.run('printf %s "$1" > plain; cp plain linked; ln linked other; ln -s "$2" link', text("-"), at("plain"));
    for (const names of [
      ["plain", "link"],
      ["linked", "other"],
    ]) {
      const edit = (line: number) =>
        files.edit({ path: at(names[line % 2] ?? ""), ...replacing(`${line}-`, `${line} done`) });
      await Promise.all(numbers(20).map(edit));
      await expectContent(t, names[1] ?? "", text(" done"));
    }
  }),
  editCase("edit-refused", ["24.11"], async (t, files, at) => {
    const path = at("file");
    await t.run("printf 'x aaa x' > file; mkfifo fifo");
    for (const old of ["y", "x", "aa"])
      await t.rejects(`an edit of ${old}`, files.edit({ path, ...replacing(old, "") }), {
        code: "INVALID_STATE",
        field: "old",
      });
    await t.rejects("all of none", files.edit({ path, ...replacing("y", ""), all: true }), "INVALID_STATE");
    await t.rejects("an empty old", files.edit({ path, new: data }), { code: "INVALID_ARGUMENT", field: "old" });
    await t.rejects("a missing file", files.edit({ path: at("no"), old: data }), "NOT_FOUND");
    await t.rejects("a FIFO", files.edit({ path: at("fifo"), old: data }), { errno: "EINVAL" });
    await expectContent(t, "file", "x aaa x");
    t.like("all of those that overlap", await files.edit({ path, ...replacing("aa", "b"), all: true }), {
      replaced: 1,
    });
    await expectContent(t, "file", "x ba x");
    await expectNames(t, "fifo", "file");
  }),
  editCase("edit-and-append-once", ["24.12"], (t, files) => repeatChanges(t, files)),
  {
    ...editCase(
      "edit-and-append-once-after-a-crash",
      ["24.12", "20.10"],
      (t, files) => repeatChanges(t, files, crash),
      ["outlive"],
    ),
    exclusive: true,
  },
];

async function repeatChanges(t: Context, files: FileClient, between?: (t: Context) => Promise<void>): Promise<void> {
  const change = { path: `${t.dir}/file`, instanceId: t.info.instanceId };
  const { version: ifVersion } = await files.write({ ...change, data: Buffer.from("a") });
  const append = { ...change, id: randomUUID(), data, append: true, ifVersion };
  const edit = { ...change, id: randomUUID(), ...replacing("a", "ab") };
  const both = async () => [await files.write(append), await files.edit(edit)];
  const answers = await both();
  await between?.(t);
  t.equal("the answers to the repeats", await both(), answers);
  await expectContent(t, "file", "abnew");
}
