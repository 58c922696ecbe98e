// Checks what all file calls have in common: how they resolve a path, report an error and describe a file.
import { type FileInfo, FileType } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { expectNames, type FileClient, fileCase, joinData } from "./support/files.ts";
import { latin1Of, MAKE_UNSORTABLE_NAMES, UNSORTABLE_NAMES } from "./support/names.ts";
import { relativePath } from "./support/paths.ts";

const data = Buffer.from("new");

export const filePaths: Case[] = [
  fileCase("resolved-by-the-kernel", ["17.1"], async (t, files, at) => {
    await t.run('mkdir -p a/b; printf outer > file; printf inner > a/file; ln -s "$1" link', at("a/b"));
    // A backend that normalises these paths as text, before the kernel sees them, would reach the outer file.
    t.like("a Read by way of a link and ..", await files.read({ path: at("link/../file") }), { data: "inner" });
    await files.write({ path: at("link/../file"), data });
    await files.makeDirectory({ path: at("link/../made") });
    t.equal(
      "the files after a Write and a MakeDirectory there",
      await t.run("cat file a/file; ls a"),
      "outernewb\nfile\nmade\n",
    );
    await t.rejects("a missing directory before ..", files.stat({ path: at("missing/../file") }), "NOT_FOUND");
    await t.rejects("a file with a slash after it", files.stat({ path: at("file/") }), { errno: "ENOTDIR" });
    await files.write({ path: relativePath(t, "relative"), data });
    await expectNames(t, "a", "file", "link", "relative");
  }),
  fileCase("names-are-not-interpreted", ["17.1"], async (t, files, at) => {
    // A backend that trims, decodes, case-folds, normalises or expands names would confuse two of these.
    const names = ["a", "a ", "%61", "A", "\u00e9", "e\u0301", "$a", "?", "\ufeffa"];
    await Promise.all(names.map((name) => files.write({ path: at(name), data: Buffer.from(name) })));
    for (const name of names)
      t.like(`the file ${JSON.stringify(name)}`, await files.read({ path: at(name) }), { data: name });
    await files.remove({ path: at("?") });
    const left = (await t.run("printf '%s/' *")).split("/").slice(0, -1);
    t.equal("the names that a Remove of ? left", left.sort(), names.filter((name) => name !== "?").sort());
  }),
  fileCase("bytes-in-every-answer", ["17.1", "17.3"], async (t, files, at) => {
    const odd = Buffer.from([0x61, 0xff]);
    const pathBytes = Buffer.concat([Buffer.from(at("")), odd]);
    await t.run(`printf content > "$(printf 'a\\377')"; mkdir "$(printf 'a\\377d')"; : > "$(printf 'a\\377d/in')"`);
    t.like("Stat", (await files.stat({ pathBytes })).file, { name: "a\ufffd", nameBytes: odd, size: 7n });
    t.like("Read", await files.read({ pathBytes }), { data: "content" });
    t.bytes("ReadStream", await joinData(files.readStream({ pathBytes })), "content");
    const listing = await files.listDirectory({ pathBytes: Buffer.concat([pathBytes, Buffer.from("d")]) });
    t.like("ListDirectory", listing, { entries: [{ name: "in", nameBytes: "" }] });
    await files.makeSymlink({ path: at("link"), targetBytes: odd });
    const { file } = await files.stat({ path: at("link"), noFollow: true });
    t.like("a link to it", file, { linkTarget: "a\ufffd", linkTargetBytes: odd });
    t.equal("what that link leads to", await t.run("cat link"), "content");
  }),
  fileCase("bad-paths-in-every-call", ["17.1"], async (t, files, at) => {
    await t.run("printf old > file");
    // Whichever part of these paths a faulty backend uses, it stays inside the case's folder.
    const paths = {
      "a NUL": { path: at("file\0x") },
      "both forms": { path: at("file"), pathBytes: Buffer.from(at("file")) },
    };
    for (const [fault, path] of Object.entries(paths)) {
      const calls = {
        Stat: () => files.stat(path),
        ListDirectory: () => files.listDirectory(path),
        Read: () => files.read(path),
        ReadStream: () => joinData(files.readStream(path)),
        Write: () => files.write(path),
        MakeDirectory: () => files.makeDirectory(path),
        MakeSymlink: () => files.makeSymlink({ ...path, target: at("x") }),
        SetAttributes: () => files.setAttributes({ ...path, mode: 0o600 }),
        Move: () => files.move({ ...path, destination: at("moved") }),
        "Move's destination": () =>
          files.move({
            path: at("file"),
            destination: path.path,
            destinationBytes: "pathBytes" in path ? path.pathBytes : undefined,
          }),
        Remove: () => files.remove(path),
      };
      for (const [what, call] of Object.entries(calls))
        await t.rejects(`${what} with ${fault}`, call(), "INVALID_ARGUMENT");
    }
    await t.rejects("a NUL in path_bytes", files.stat({ pathBytes: Buffer.from(at("file\0x")) }), "INVALID_ARGUMENT");
    t.equal("the folder afterwards", await t.run("ls -A; cat file"), "file\nold");
  }),
  fileCase("errors-of-every-call", ["17.2"], async (t, files, at) => {
    await t.run(": > file");
    const path = at("missing");
    const missing = { code: "NOT_FOUND", rpcStatus: "not_found", errno: "ENOENT", path } as const;
    await t.rejects("ListDirectory", files.listDirectory({ path }), missing);
    await t.rejects("SetAttributes", files.setAttributes({ path, mode: 0o600 }), missing);
    await t.rejects("Remove", files.remove({ path }), missing);
    await t.rejects("a recursive Remove", files.remove({ path, recursive: true }), missing);
    const exists = { code: "ALREADY_EXISTS", rpcStatus: "already_exists", errno: "EEXIST", path: at("file") } as const;
    await t.rejects("MakeDirectory", files.makeDirectory({ path: at("file") }), exists);
    await t.rejects("an exclusive Write", files.write({ path: at("file"), exclusive: true }), exists);
    const below = { path: at("file/x") };
    const failed = { code: "IO_FAILED", rpcStatus: "failed_precondition", errno: "ENOTDIR" } as const;
    await t.rejects("Stat below a file", files.stat(below), { ...failed, ...below });
    await t.rejects("Write below a file", files.write(below), failed);
    await t.rejects("MakeSymlink below a file", files.makeSymlink({ ...below, target: path }), failed);
    await t.rejects("a name of 256 bytes", files.write({ path: at("x".repeat(256)) }), {
      ...failed,
      errno: "ENAMETOOLONG",
    });
    await expectNames(t, "file");
  }),
  fileCase("stat-of-every-type", ["17.3"], async (t, files, at) => {
    await t.run(
      "mkdir folder; chmod 3750 folder; mkfifo -m 600 fifo; ln -s nowhere dangling; : > file; chmod 4700 file",
    );
    const stat = async (name: string, noFollow = false) => (await files.stat({ path: at(name), noFollow })).file;
    t.like("a directory", await stat("folder"), { name: "folder", type: FileType.DIRECTORY, mode: 0o3750 });
    t.like("a FIFO", await t.within("Stat of a FIFO", stat("fifo")), { type: FileType.FIFO, mode: 0o600 });
    t.like("a link to nothing", await stat("dangling", true), { type: FileType.SYMLINK, linkTarget: "nowhere" });
    await t.rejects("that link, followed", stat("dangling"), { code: "NOT_FOUND", errno: "ENOENT" });
    t.like("a file, with no_follow", await stat("file", true), { type: FileType.FILE, mode: 0o4700, linkTarget: "" });
    await t.run("printf grown > file; chmod 600 file");
    t.like("that file a moment later", await stat("file"), { size: 5n, mode: 0o600 });
    const { home } = await files.stat({ path: t.dir, withHome: true });
    t.equal("the home", home, await t.run('printf %s "$HOME"'));
  }),
  fileCase("list-describes", ["17.4"], async (t, files, at) => {
    await t.run("mkdir -p d/empty; printf abc > d/.file; ln -s empty d/link; ln -s nowhere d/lost; mkfifo d/pipe");
    const entries = [
      { name: ".file", type: FileType.FILE, size: 3n },
      { name: "empty", type: FileType.DIRECTORY },
      { name: "link", type: FileType.SYMLINK, linkTarget: "empty" },
      { name: "lost", type: FileType.SYMLINK, linkTarget: "nowhere" },
      { name: "pipe", type: FileType.FIFO },
    ];
    t.like("the entries", await listAll(files, { path: at("d") }), entries);
    t.like("those of an empty directory", await listAll(files, { path: at("d/empty") }), []);
    await t.run("rm d/pipe");
    t.like("the entries a moment later", await listAll(files, { path: at("d") }), entries.slice(0, -1));
    await t.run("mkfifo fifo");
    await t.rejects("listing a FIFO", t.within("the refusal", files.listDirectory({ path: at("fifo") })), {
      errno: "ENOTDIR",
    });
  }),
  fileCase("list-in-byte-order", ["17.4"], async (t, files) => {
    await t.run(MAKE_UNSORTABLE_NAMES);
    for (const pageSize of [1, 3, 20_000]) {
      const entries = await listAll(files, { path: t.dir, pageSize });
      t.equal(
        `the names, in pages of ${pageSize}`,
        entries.map(({ name, nameBytes }) => latin1Of(name, nameBytes)),
        UNSORTABLE_NAMES,
      );
    }
  }),
  fileCase("pages-while-entries-come", ["17.4"], async (t, files) => {
    await t.run(": > k; : > l; : > m; : > n");
    const first = await files.listDirectory({ path: t.dir, pageSize: 2 });
    await t.run(": > a; : > b");
    // The second pass imitates a retry after a lost answer.
    for (const turn of ["the names", "the names, with the same token again"]) {
      const rest = await listAll(files, { path: t.dir, pageSize: 2, pageToken: first.nextPageToken });
      const names = [...first.entries, ...rest].map(({ name }) => name).filter((name) => name >= "k");
      t.equal(turn, names, ["k", "l", "m", "n"]);
    }
  }),
];

async function listAll(
  files: FileClient,
  request: { path: string; pageSize?: number; pageToken?: string },
): Promise<FileInfo[]> {
  const all: FileInfo[] = [];
  let { pageToken } = request;
  do {
    const page = await files.listDirectory({ ...request, pageToken });
    all.push(...page.entries);
    pageToken = page.nextPageToken;
  } while (pageToken !== "" && all.length < 100);
  return all;
}
