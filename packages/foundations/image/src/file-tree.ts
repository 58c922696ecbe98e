import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { posix } from "node:path";

/** A file's bytes, or the host file that has them. */
export type Content = Buffer | { source: string };

export type Entry =
  | { kind: "folder"; mode: number; owner?: number }
  | { kind: "file"; mode: number; content: Content }
  | { kind: "link"; target: string };

/**
 * Files to write, by relative path. They have a fixed time and by default belong to root, so the output is
 * reproducible.
 */
export type FileTree = Record<string, Entry>;

/** 1980-01-01. Some tools take a time of zero to mean that there is none. */
export const FIXED_TIME = new Date(315_532_800_000);
const MAX_HASHED_BYTES = 4 << 20;

export const folder = (mode = 0o755): Entry => ({ kind: "folder", mode });
export const link = (target: string): Entry => ({ kind: "link", target });
export const text = (content: string, mode = 0o644): Entry => ({ kind: "file", mode, content: Buffer.from(content) });
export const copy = (source: string, mode = 0o644): Entry => ({ kind: "file", mode, content: { source } });

export function below(prefix: string, tree: FileTree): FileTree {
  return Object.fromEntries(Object.entries(tree).map(([path, entry]) => [posix.join(prefix, path), entry]));
}

/** Every entry and every folder that they imply, each folder ahead of its contents. */
export function listTree(tree: FileTree): [path: string, entry: Entry][] {
  const all = { ...tree };
  for (const path of Object.keys(tree)) {
    for (let parent = posix.dirname(path); parent !== "."; parent = posix.dirname(parent)) all[parent] ??= folder();
  }
  return Object.entries(all).sort(([a], [b]) => (a < b ? -1 : 1));
}

export async function openContent(
  content: Content,
): Promise<{ size: number; chunks: Buffer[] | AsyncIterable<Buffer> }> {
  if (Buffer.isBuffer(content)) return { size: content.length, chunks: [content] };
  const { size } = await stat(content.source);
  return { size, chunks: createReadStream(content.source, { highWaterMark: 1 << 20 }) };
}

/**
 * A hash that changes when the tree does. Node is too large to hash at every boot, so large files count by size and
 * time.
 */
export async function fingerprint(tree: FileTree): Promise<string> {
  const hash = createHash("sha256");
  for (const [path, entry] of listTree(tree)) {
    hash.update(JSON.stringify([path, { ...entry, content: undefined }]));
    if (entry.kind !== "file") continue;
    const { content } = entry;
    if (Buffer.isBuffer(content)) {
      hash.update(content);
    } else {
      const { size, mtimeMs } = await stat(content.source);
      hash.update(size > MAX_HASHED_BYTES ? `${content.source} ${size} ${mtimeMs}` : await readFile(content.source));
    }
  }
  return hash.digest("hex");
}
