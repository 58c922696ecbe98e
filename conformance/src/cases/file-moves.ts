// Checks that MakeDirectory, MakeSymlink, SetAttributes, Move and Remove behave like their system calls. The cases aim
// at the places where a shell command or a library function behaves differently.
import { basename, dirname } from "node:path/posix";
import type { Case } from "../case.ts";
import { expectNames, fileCase } from "./support/files.ts";

export const fileMoves: Case[] = [
  fileCase("directory-modes", ["17.11"], async (t, files, at) => {
    await files.makeDirectory({ path: at("plain") });
    await files.makeDirectory({ path: at("closed"), mode: 0 });
    await files.makeDirectory({ path: at("shared"), mode: 0o2777 });
    t.equal("the modes", await t.run("stat -c %a plain closed shared"), "755\n0\n2777\n");
    await Promise.all(
      ["x", "y", "z"].map((name) => files.makeDirectory({ path: at(`a/b/${name}`), createParents: true })),
    );
    t.equal("three that were made at once, with the same parents", await t.run("ls a/b"), "x\ny\nz\n");
  }),
  fileCase("attributes-one-at-a-time", ["17.11", "17.3"], async (t, files, at) => {
    await t.run("printf kept > file");
    const path = at("file");
    const after = async (change: object) => {
      await files.setAttributes({ path, ...change });
      return (await files.stat({ path })).file;
    };
    const late = { seconds: 2n ** 31n - 1n, nanos: 123_456_789 };
    t.like("after both", await after({ mode: 0o4755, modifiedAt: late }), { mode: 0o4755, modifiedAt: late });
    t.like("after neither", await after({}), { mode: 0o4755, modifiedAt: late });
    t.like("after mode 0", await after({ mode: 0 }), { mode: 0, modifiedAt: late });
    for (const modifiedAt of [
      { seconds: 0n, nanos: 0 },
      { seconds: -5n, nanos: 500_000_000 },
    ])
      t.like(`after the time ${modifiedAt.seconds}`, await after({ modifiedAt }), { mode: 0, modifiedAt, size: 4n });
    await t.rejects("a mode past 07777", files.setAttributes({ path, mode: 0o10644 }), "INVALID_ARGUMENT");
  }),
  fileCase("symlink-replaces", ["17.11"], async (t, files, at) => {
    await t.run('mkdir folder; : > file; ln -s "$1" link', at("folder"));
    // `ln -sf` would not replace "link", but create a link inside the folder that it points to.
    const target = "./not//tidied/../";
    for (const name of ["file", "link"]) await files.makeSymlink({ path: at(name), target });
    t.equal(
      "the links, and the folder",
      await t.run("readlink file; readlink link; ls -A folder"),
      `${target}\n${target}\n`,
    );
    await expectNames(t, "file", "folder", "link");
  }),
  fileCase("move-is-rename", ["17.11"], async (t, files, at) => {
    const inode = await t.run("mkdir -p tree/sub empty full; : > full/kept; printf a > file; stat -c %i tree");
    const move = (from: string, to: string) => files.move({ path: at(from), destination: at(to) });
    await t.rejects("a file onto a directory", move("file", "empty"), { code: "IO_FAILED", errno: "EISDIR" });
    await t.rejects("a directory onto a file", move("tree", "file"), { code: "IO_FAILED", errno: "ENOTDIR" });
    const { facts } = await t.rejects("a directory onto a full one", move("tree", "full"));
    t.match("its errno", facts.errno ?? "", /^(ENOTEMPTY|EEXIST)$/);
    await t.rejects("a directory into itself", move("tree", "tree/sub/tree"), { errno: "EINVAL" });
    await t.rejects("into a missing directory", move("file", "missing/file"), "NOT_FOUND");
    await t.rejects("a missing file onto one that exists", move("missing", "file"), "NOT_FOUND");
    await move("file", "file");
    await move("tree", "empty");
    t.equal(
      "the files, and the inode of the directory",
      await t.run("cat file; ls full; ls empty; stat -c %i empty"),
      `akept\nsub\n${inode}`,
    );
    await expectNames(t, "empty", "file", "full");
  }),
  fileCase("move-follows-no-link", ["17.11"], async (t, files, at) => {
    await t.run('printf kept > kept; printf a > a; ln -s "$1" link; ln -s "$2" dangling', at("kept"), at("nowhere"));
    const exclusive = files.move({ path: at("a"), destination: at("dangling"), exclusive: true });
    await t.rejects("an exclusive move onto a link to nothing", exclusive, "ALREADY_EXISTS");
    await files.move({ path: at("dangling"), destination: at("moved"), exclusive: true });
    await files.move({ path: at("a"), destination: at("link") });
    t.equal("the files", await t.run("cat kept link; readlink moved"), `kepta${at("nowhere")}\n`);
    await expectNames(t, "kept", "link", "moved");
  }),
  fileCase("move-between-file-systems", ["17.11"], async (t, files, at) => {
    // The one case that works outside its folder: /dev/shm is a file system of its own in most guests.
    const far = `/dev/shm/${basename(dirname(t.dir))}`;
    if (await t.run(`mkdir -m 700 ${far} 2> /dev/null || echo no`))
      t.unsupported("the guest has no /dev/shm to write to");
    t.defer(() => t.run(`rm -rf ${far}`));
    const describe = 'cd "$1"; cat sub/file; stat -c " %a %Y" sub/file; stat -c %a sub; readlink link; ls -A';
    await t.run(
      "mkdir -p tree/sub; cd tree; printf abc > sub/file; chmod 751 sub sub/file; touch -t 200102030405 sub/file; ln -s nowhere link",
    );
    const before = await t.run(describe, "tree");
    await files.move({ path: at("tree"), destination: `${far}/tree` });
    t.equal("the tree that was moved", await t.run(describe, `${far}/tree`), before);
    await t.run("printf old > file");
    const back = { path: `${far}/tree/sub/file`, destination: at("file") };
    await t.rejects("an exclusive move back", files.move({ ...back, exclusive: true }), "ALREADY_EXISTS");
    await files.move(back);
    t.equal("the file, and what it left", await t.run('cat file; ls -A "$1/tree/sub"; ls -A "$1"', far), "abctree\n");
    await expectNames(t, "file");
  }),
  fileCase("remove-exactly-that", ["17.11"], async (t, files, at) => {
    const setUp = `mkdir empty full tree tree2; : > full/kept; : > file; : > tree/.hidden; : > "tree/$(printf '\\377')"
      ln -s "$1" link; ln -s "$2" dangling; ln -s "$2" tree/dangling`;
    await t.run(setUp, at("full"), at("nowhere"));
    await t.rejects("a full directory, with ignore_missing", files.remove({ path: at("full"), ignoreMissing: true }), {
      errno: "ENOTEMPTY",
    });
    await t.rejects("a path that ends in .", files.remove({ path: at("full/."), recursive: true }), "INVALID_ARGUMENT");
    for (const name of ["empty", "link"]) await files.remove({ path: at(name) });
    await files.remove({ path: at("dangling"), ignoreMissing: true });
    await files.remove({ path: at("missing/below"), ignoreMissing: true, recursive: true });
    for (const name of ["tree", "file"]) await files.remove({ path: at(name), recursive: true });
    t.equal("what is left", await t.run("ls -A; ls full"), "full\ntree2\nkept\n");
  }),
];
