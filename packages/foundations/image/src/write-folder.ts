import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { chmod, copyFile, mkdir, readlink, rename, rm, symlink, utimes, writeFile } from "node:fs/promises";
import { join, posix } from "node:path";
import { type Entry, FIXED_TIME, type FileTree, listTree } from "./file-tree.ts";

const MAX_LINKS = 40;

/** Writes a tree into a folder that may be an image's root. Files are replaced, and existing folders left as they are. */
export async function writeFolder(tree: FileTree, root: string): Promise<void> {
  await mkdir(root, { recursive: true });
  const created: string[] = [];
  for (const [name, entry] of listTree(tree)) {
    if (entry.kind === "folder") {
      const path = await resolveInRoot(root, name);
      if (existsSync(path)) continue;
      await mkdir(path, { recursive: true });
      await chmod(path, entry.mode);
      created.push(path);
      continue;
    }
    const path = join(await resolveInRoot(root, posix.dirname(name)), posix.basename(name));
    await replace(path, entry);
    if (entry.kind === "file") created.push(path);
  }
  for (const path of created) await utimes(path, FIXED_TIME, FIXED_TIME);
}

/**
 * Replaces the file by a rename, so the old one stays until the new one is complete. It may be the source of the copy.
 */
async function replace(path: string, entry: Exclude<Entry, { kind: "folder" }>): Promise<void> {
  const temporary = `${path}.${randomUUID()}`;
  try {
    if (entry.kind === "link") {
      await symlink(entry.target, temporary);
    } else {
      await (Buffer.isBuffer(entry.content)
        ? writeFile(temporary, entry.content)
        : copyFile(entry.content.source, temporary));
      await chmod(temporary, entry.mode);
    }
    await rename(temporary, path);
  } finally {
    await rm(temporary, { force: true });
  }
}

/**
 * Maps a path in an image to a path on the host. Links are resolved as the guest would, so none can lead out of the
 * image.
 */
export async function resolveInRoot(root: string, path: string): Promise<string> {
  const pending = path.split("/");
  let resolved = "/";
  for (let links = 0, part = pending.shift(); part !== undefined; part = pending.shift()) {
    const next = posix.join(resolved, part);
    const target = next === "/" ? undefined : await readlink(join(root, next)).catch(() => undefined);
    if (target === undefined) {
      resolved = next;
      continue;
    }
    if (++links > MAX_LINKS) throw new Error(`${join(root, path)} is a loop of symbolic links`);
    if (target.startsWith("/")) resolved = "/";
    pending.unshift(...target.split("/"));
  }
  return join(root, resolved);
}
