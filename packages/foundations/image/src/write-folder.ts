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

/** The old file stays until the new one is whole: it may be the image's own, or the very source of the copy. */
async function replace(path: string, entry: Exclude<Entry, { kind: "folder" }>): Promise<void> {
  const draft = `${path}.${randomUUID()}`;
  try {
    if (entry.kind === "link") {
      await symlink(entry.target, draft);
    } else {
      await (Buffer.isBuffer(entry.content) ? writeFile(draft, entry.content) : copyFile(entry.content.source, draft));
      await chmod(draft, entry.mode);
    }
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}

/** The host's path for a path in an image. Links are followed as the guest would, so none leads out to the host. */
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
