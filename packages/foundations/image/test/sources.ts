// Saves an image's source, which is an archive or a folder, on the host, and reads it as `guestwire image` would.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { folderForTest } from "@guestwire/testing/scoped";
import { parseArchitecture } from "../src/architecture.ts";
import type { Bundle } from "../src/bundle.ts";
import { firstBytes } from "../src/container/content.ts";
import { type Folder, walk } from "../src/container/inodes.ts";
import { Job } from "../src/container/job.ts";
import { readSource } from "../src/container/source.ts";
import { text } from "../src/file-tree.ts";
import type { Files } from "./archives.ts";

/** A stand-in for a bundle. A real one would add 100 MiB to each disk. */
export const SMALL_BUNDLE: Bundle = {
  arch: parseArchitecture(),
  nodeVersion: "24.0.0",
  tree: { "guestwire-bundle.json": text("{}"), "bin/guestwire-init": text("init", 0o755) },
  fixedFiles: {},
  warnings: [],
};

/** Saves a source on the host, a Buffer as a file and `Files` as a folder, and returns its path. */
export function saved(source: Buffer | Files): string {
  const path = join(folderForTest(), "source");
  for (const [name, content] of Buffer.isBuffer(source) ? [["", source] as const] : Object.entries(source)) {
    mkdirSync(dirname(join(path, name)), { recursive: true });
    writeFileSync(join(path, name), content);
  }
  return path;
}

export function jobForTest(): Job {
  return new Job(folderForTest(), { progress() {} });
}

/** Describes each path of a tree: a file by its text, a link by "-> TARGET", and anything else by its kind. */
export async function contents(root: Folder): Promise<Record<string, string>> {
  const found: Record<string, string> = {};
  for (const [path, inode] of [...walk(root)].slice(1)) {
    if (inode.kind === "file") found[path.slice(2)] = String(await firstBytes(inode.content, 1 << 16));
    else found[path.slice(2)] = inode.kind === "symlink" ? `-> ${inode.target}` : inode.kind;
  }
  return found;
}

export async function read(source: string | Buffer | Files, { arch = parseArchitecture(), name = undefined } = {}) {
  const path = typeof source === "string" ? source : saved(source);
  return contents((await readSource(path, arch, name, jobForTest())).root);
}
