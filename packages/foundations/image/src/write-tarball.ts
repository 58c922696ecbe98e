import { createWriteStream } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { inodeOf } from "./container/entry-inode.ts";
import { type Inode, type RawName, toRaw } from "./container/inodes.ts";
import { writeTar } from "./container/write-tar.ts";
import { type FileTree, listTree } from "./file-tree.ts";

/** Writes a .tar.gz, which appears complete or not at all. It has no entry for ".", so unpacking leaves that as it is. */
export async function writeTarball(tree: FileTree, file: string): Promise<void> {
  const entries: [RawName, Inode][] = [];
  for (const [path, entry] of listTree(tree)) entries.push([toRaw(path), await inodeOf(entry)]);
  const temporary = `${file}.${process.pid}.part`;
  try {
    await pipeline(writeTar(entries), createGzip(), createWriteStream(temporary));
    await rename(temporary, file);
  } finally {
    await rm(temporary, { force: true });
  }
}
