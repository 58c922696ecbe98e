import { realpath, stat } from "node:fs/promises";
import type { Entry } from "../file-tree.ts";
import { type Inode, newFolder, ownedByRoot, toRaw } from "./inodes.ts";

/** Converts an entry of a `FileTree` into an inode that root owns. A file that is copied from the host is not read yet. */
export async function inodeOf(entry: Entry): Promise<Inode> {
  if (entry.kind === "folder") return newFolder(entry.mode);
  if (entry.kind === "link") return { ...ownedByRoot(0o777), kind: "symlink", target: toRaw(entry.target) };
  const { content, mode } = entry;
  if (Buffer.isBuffer(content)) return { ...ownedByRoot(mode), kind: "file", content };
  const file = await realpath(content.source);
  return { ...ownedByRoot(mode), kind: "file", content: { file, offset: 0, size: (await stat(file)).size } };
}
