// Checks how a backend recognises a repeated file change by its id, alone and in a Batch, and checks a Batch's order
// and limits.
import { randomUUID } from "node:crypto";
import { ErrorCode } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { expectContent, expectNames, fileCase, filesOn } from "./support/files.ts";
import { MiB, range } from "./support/programs.ts";

const data = Buffer.from("new");

/** One call of a Batch. */
const call = <Kind extends string, Value>(kind: Kind, value: Value) => ({ kind: { case: kind, value } });

export const fileRepeats: Case[] = [
  fileCase("every-change-once", ["17.12"], async (t, files, at) => {
    await t.run(": > file");
    const [directory, link, attributes] = [randomUUID(), randomUUID(), randomUUID()];
    const changeAll = async (client = files, instanceId = ""): Promise<void> => {
      await client.makeDirectory({ id: directory, instanceId, path: at("folder") });
      await client.makeSymlink({ id: link, instanceId, path: at("link"), target: at("file") });
      await client.setAttributes({ id: attributes, instanceId, path: at("file"), mode: 0o600 });
    };
    await changeAll();
    await t.run("rmdir folder; rm link; chmod 640 file");
    await changeAll(t.has("resume") ? filesOn(t.connect()) : files);
    // A known id is answered whatever instance the caller names, as it must be after a Restored.
    await changeAll(files, "an-earlier-one");
    t.equal("the folder after the repeats", await t.run("ls -A; stat -c %a file"), "file\n640\n");
    const otherMethod = files.remove({ id: attributes, path: at("file") });
    await t.rejects("a used id for another method on the same path", otherMethod, {
      code: "INVALID_ARGUMENT",
      field: "id",
    });
    await t.rejects("a malformed id", files.remove({ id: "two words", path: at("file") }), {
      code: "INVALID_ARGUMENT",
      field: "id",
    });
    await expectNames(t, "file");
  }),
  fileCase("failure-is-remembered", ["17.12"], async (t, files, at) => {
    const [remove, write] = [
      { id: randomUUID(), path: at("later") },
      { id: randomUUID(), path: at("folder/file"), data },
    ];
    for (const turn of ["the first", "the repeat, which could succeed"]) {
      await t.rejects(`a Remove: ${turn}`, files.remove(remove), { code: "NOT_FOUND", errno: "ENOENT" });
      await t.rejects(`a Write: ${turn}`, files.write(write), { code: "NOT_FOUND", errno: "ENOENT" });
      await t.run(": >> later; mkdir -p folder");
    }
  }),
  fileCase("alike-but-not-the-same", ["17.12"], async (t, files, at) => {
    const long = randomUUID().padEnd(127, "x");
    for (const id of ["", "", `${long}a`, `${long}A`]) {
      await files.write({ id, path: at("file"), data });
      t.equal(`the file after a Write with the id "${id}"`, await t.run("cat file; printf old > file"), "new");
    }
  }),
  fileCase("batch-of-every-change", ["17.14", "17.12"], async (t, files, at) => {
    await t.run(": > file");
    const link = { id: randomUUID(), path: at("link"), target: "nowhere" };
    const calls = [
      call("makeDirectory", { id: randomUUID(), path: at("file") }),
      call("write", { id: randomUUID(), path: at("written"), data, mode: 0o600, exclusive: true }),
      call("makeDirectory", { id: randomUUID(), path: at("a/b"), createParents: true }),
      call("makeSymlink", link),
      call("setAttributes", { id: randomUUID(), path: at("file"), mode: 0o604 }),
      call("write", { path: at("a\0b") }),
    ];
    const wanted = [
      { case: "failure", value: { detail: { code: ErrorCode.ALREADY_EXISTS, errno: "EEXIST", path: at("file") } } },
      ...range(1, 4).map(() => ({ case: undefined })),
      { case: "failure", value: { detail: { code: ErrorCode.INVALID_ARGUMENT } } },
    ];
    const kinds = async () => (await files.batch({ calls })).results.map(({ kind }) => kind);
    t.like("the results", await kinds(), wanted);
    const look = "stat -c %a written file; ls a; readlink link; printf later > written; rm link";
    t.equal("the files", await t.run(look), "600\n604\nb\nnowhere\n");
    t.like("the results of the repeat", await kinds(), wanted);
    await files.makeSymlink(link);
    await expectContent(t, "written", "later");
    await expectNames(t, "a", "file", "written");
  }),
  fileCase("batch-in-order-and-in-bounds", ["17.14"], async (t, files, at) => {
    const text = range(0, 1023)
      .map((index) => String(index).padStart(4))
      .join("");
    await files.write({ path: at("file"), data: Buffer.from(text) });
    const read = (index: number, length = 4) =>
      call("read", { path: at("file"), offset: BigInt(4 * index), length: BigInt(length) });
    const { results } = await files.batch({ calls: range(0, 1023).map((index) => read(index)) });
    const parts = results.map(({ kind }) => (kind.case === "read" ? kind.value.data : Buffer.from("????")));
    t.bytes("the answers to 1,024 Reads", Buffer.concat(parts), text);
    await files.batch({ calls: [read(0, 2 * MiB), read(0, 2 * MiB)] });
    const list = (pageSize: number) => call("listDirectory", { path: t.dir, pageSize });
    const excesses = {
      "1,025 calls": range(1, 1024).map(() => read(0)),
      "Reads of more than 4 MiB": [read(0, 2 * MiB), read(0, 2 * MiB + 1)],
      "pages of more than 10,000 entries": [list(5000), list(5001)],
      "a page with no size": [list(0)],
    };
    for (const [what, calls] of Object.entries(excesses))
      await t.rejects(
        what,
        files.batch({ calls: [call("write", { path: at("never") }), ...calls] }),
        "INVALID_ARGUMENT",
      );
    await expectNames(t, "file");
  }),
];
