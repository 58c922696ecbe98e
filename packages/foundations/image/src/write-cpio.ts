// The "newc" cpio format, which the kernel unpacks as an initramfs: for each entry a header of 13 hexadecimal
// numbers, the name, and the data, with the last two padded to 4 bytes.
import { constants, createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { type Entry, FIXED_TIME, type FileTree, listTree, openContent } from "./file-tree.ts";

export function writeCpio(tree: FileTree, file: string): Promise<void> {
  return pipeline(archive(tree), createWriteStream(file));
}

async function* archive(tree: FileTree): AsyncGenerator<Buffer> {
  for (const [index, [path, entry]] of listTree(tree).entries()) {
    const content = entry.kind === "file" ? entry.content : Buffer.from(entry.kind === "link" ? entry.target : "");
    const { size, chunks } = await openContent(content);
    yield header(path, index + 1, modeOf(entry), entry.kind === "folder" ? (entry.owner ?? 0) : 0, size);
    yield* chunks;
    yield padding(size);
  }
  yield header("TRAILER!!!", 0, 0, 0, 0);
}

function modeOf(entry: Entry): number {
  if (entry.kind === "link") return constants.S_IFLNK | 0o777;
  return (entry.kind === "file" ? constants.S_IFREG : constants.S_IFDIR) | entry.mode;
}

function header(path: string, inode: number, mode: number, owner: number, size: number): Buffer {
  const name = `${path}\0`;
  const seconds = FIXED_TIME.getTime() / 1000;
  const fields = [inode, mode, owner, owner, 1, seconds, size, 0, 0, 0, 0, Buffer.byteLength(name), 0];
  const bytes = Buffer.from(`070701${fields.map((field) => field.toString(16).padStart(8, "0")).join("")}${name}`);
  return Buffer.concat([bytes, padding(bytes.length)]);
}

function padding(length: number): Buffer {
  return Buffer.alloc(-length & 3);
}
