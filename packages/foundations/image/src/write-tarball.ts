import { createWriteStream } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { type Pack, pack } from "tar-stream";
import { FIXED_TIME, type FileTree, listTree, openContent } from "./file-tree.ts";

/** Writes a .tar.gz, whole or not at all. */
export async function writeTarball(tree: FileTree, file: string): Promise<void> {
  const draft = `${file}.${process.pid}.part`;
  const archive = pack();
  fill(archive, tree).catch((error) => archive.destroy(error));
  try {
    await pipeline(archive, createGzip(), createWriteStream(draft));
    await rename(draft, file);
  } finally {
    await rm(draft, { force: true });
  }
}

async function fill(archive: Pack, tree: FileTree): Promise<void> {
  for (const [name, entry] of listTree(tree)) {
    const header = { name, mtime: FIXED_TIME };
    if (entry.kind === "folder") {
      archive.entry({ ...header, type: "directory", mode: entry.mode });
    } else if (entry.kind === "link") {
      archive.entry({ ...header, type: "symlink", mode: 0o777, linkname: entry.target });
    } else {
      const { size, chunks } = await openContent(entry.content);
      await pipeline(chunks, archive.entry({ ...header, mode: entry.mode, size }));
    }
  }
  archive.finalize();
}
