// Checks Write: creating and replacing files, modes and links, and uploads in several pieces. A failed or aborted
// upload must leave the old file untouched, and no temporary file behind.
import { randomBytes, randomUUID } from "node:crypto";
import type { Case } from "../case.ts";
import { expectContent, expectNames, fileCase, filesOn } from "./support/files.ts";
import { linkTarget } from "./support/paths.ts";
import { ALL_BYTES, KiB } from "./support/programs.ts";
import { UNKNOWN_USER } from "./support/users.ts";

const data = Buffer.from("new");

export const fileWrites: Case[] = [
  fileCase("write", ["17.8"], async (t, files, at) => {
    const { file } = await files.write({ path: at("plain"), data: ALL_BYTES });
    t.like("the answer", file, { name: "plain", size: 256n, mode: 0o644 });
    await expectContent(t, "plain", ALL_BYTES);
    await files.write({
      path: at("a/b/set"),
      createParents: true,
      mode: 0o777,
      modifiedAt: { seconds: 86_400n },
      sync: true,
    });
    t.equal("its mode, size and time", await t.run("stat -c '%a %s %Y' a/b/set"), "777 0 86400\n");
    await t.rejects("an exclusive write", files.write({ path: at("plain"), exclusive: true }), {
      code: "ALREADY_EXISTS",
      errno: "EEXIST",
    });
    await expectNames(t, "a", "plain");
  }),
  fileCase("large-writes-at-once", ["17.8"], async (t, files, at) => {
    const contents = [100, 700, 1024, 1100, 1500, 300].map((size) => randomBytes(size * KiB));
    await Promise.all(contents.map((content, index) => files.write({ path: at(`file-${index}`), data: content })));
    for (const [index, content] of contents.entries()) await expectContent(t, `file-${index}`, content);
  }),
  fileCase("replace", ["17.8"], async (t, files, at) => {
    const targets = [linkTarget(t, "file"), linkTarget(t, "made")];
    await t.run(`printf 'the old content' > file; chmod 750 file; ln -s "$1" link; ln -s "$2" dangling`, ...targets);
    await files.write({ path: at("link"), data });
    await files.write({ path: at("dangling"), data });
    t.equal(
      "the files",
      await t.run("cat file made; stat -c ' %a' file; readlink link"),
      `newnew 750\n${targets[0]}\n`,
    );
    await expectNames(t, "dangling", "file", "link", "made");
  }),
  fileCase("replace-keeps-hard-links", ["17.8"], async (t, files, at) => {
    await t.run("printf 'the old content' > file; chmod 640 file; ln file other");
    await files.write({ path: at("file"), data });
    t.equal("the other name", await t.run("cat other; stat -c ' %a %h' other"), "new 640 2\n");
    await expectNames(t, "file", "other");
  }),
  fileCase("write-as-a-copy", ["17.8"], async (t, files, at) => {
    await t.run(": > private; chmod 600 private");
    for (const name of ["private", "new"]) await files.write({ path: at(name), data, mode: 0o664, keepMode: true });
    t.equal("the modes", await t.run("stat -c %a private new"), "600\n664\n");
    const holed = Buffer.concat([Buffer.alloc(100_000), data, Buffer.alloc(100_000)]);
    await files.write({ path: at("holed"), data: holed, sparse: true });
    await expectContent(t, "holed", holed);
  }),
  fileCase(
    "write-with-few-rights",
    ["17.8", "17.13"],
    async (t, files, at) => {
      const user = UNKNOWN_USER;
      await files.write({ path: at("closed/file"), createParents: true, mode: 0o666, user: "0", data: ALL_BYTES });
      await files.write({ path: at("closed/file"), data, user });
      t.equal(
        "another's file, in a closed directory",
        await t.run("cat closed/*; stat -c ' %u %a' closed/*"),
        "new 0 666\n",
      );
      const own = { path: at("own/read-only"), user };
      await files.write({ ...own, createParents: true, mode: 0o444 });
      await t.rejects("a read-only file", files.write({ ...own, data }), "PERMISSION_DENIED");
      await files.write({ ...own, data, force: true });
      t.equal("that file, with force", await t.run("cat own/*; stat -c ' %a' own/*"), "new 444\n");
      await files.write({ path: at("own/roots"), user: "0" });
      await t.rejects(
        "another's file, with force",
        files.write({ path: at("own/roots"), user, force: true }),
        "PERMISSION_DENIED",
      );
    },
    ["user"],
  ),
  fileCase("written-program-runs", ["17.8"], async (t, files, at) => {
    await files.write({ path: at("program"), mode: 0o755, data: Buffer.from("#!/bin/sh\necho ran\n") });
    t.like("its run", await t.exec({ command: at("program") }), { stdout: "ran\n" });
  }),
  fileCase(
    "upload",
    ["17.9", "17.10"],
    async (t, files, at) => {
      await t.run("printf old > file");
      const whole = randomBytes(4 * 100 * KiB);
      const id = randomUUID();
      const piece = (index: number, more = true) => ({
        id,
        more,
        offset: BigInt(index * 100 * KiB),
        data: whole.subarray(index * 100 * KiB, (index + 1) * 100 * KiB),
      });
      const doomed = t.connect();
      await filesOn(doomed).write({ ...piece(0), path: at("file") });
      doomed.close();
      await files.write({ ...piece(0), path: at("file") });
      for (const index of [2, 1, 2]) await files.write(piece(index));
      await expectContent(t, "file", "old");
      t.like("the last piece", await files.write(piece(3, false)), { file: { size: BigInt(whole.length) } });
      await expectContent(t, "file", whole);
      await t.run("printf later > file");
      t.like("the last piece again", await files.write(piece(3, false)), { file: { size: BigInt(whole.length) } });
      await expectContent(t, "file", "later");
      await expectNames(t, "file");
    },
    ["resume"],
  ),
  fileCase("upload-with-a-gap", ["17.9", "17.10"], async (t, files, at) => {
    await t.run("printf old > file");
    for (const offset of [4n, 0n]) {
      const id = randomUUID();
      await files.write({ id, path: at("file"), data, more: true });
      await t.rejects(`a last piece at ${offset}`, files.write({ id, offset }), "INVALID_STATE");
    }
    await t.rejects(
      "a piece of no upload",
      files.write({ id: randomUUID(), path: at("file"), offset: 3n, data }),
      "INTERRUPTED",
    );
    await t.rejects("a piece with no id", files.write({ path: at("file"), data, more: true }), { field: "id" });
    await expectContent(t, "file", "old");
    await expectNames(t, "file");
  }),
  fileCase("aborted-upload", ["17.10", "17.12"], async (t, files, at) => {
    await t.run("printf old > file");
    const [begun, early] = [randomUUID(), randomUUID()];
    await files.write({ id: begun, path: at("file"), data, more: true });
    await t.rejects("its id on another change", files.remove({ id: begun, path: at("file") }), { field: "id" });
    for (const id of [begun, begun, early]) await files.abortWrite({ id });
    await t.rejects("its last piece", files.write({ id: begun, offset: 3n }), "ABORTED");
    await t.rejects("a write that its abort overtook", files.write({ id: early, path: at("file"), data }), "ABORTED");
    await expectContent(t, "file", "old");
    await expectNames(t, "file");
  }),
  fileCase("exclusive-upload-overtaken", ["17.8", "17.10"], async (t, files, at) => {
    const id = randomUUID();
    await files.write({ id, path: at("file"), data, more: true, exclusive: true });
    await t.run("printf first > file");
    await t.rejects("its last piece", files.write({ id, offset: 3n }), "ALREADY_EXISTS");
    await expectContent(t, "file", "first");
    await expectNames(t, "file");
  }),
];
