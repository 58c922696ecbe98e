import { existsSync } from "node:fs";
import { chmod, copyFile, mkdir, readlink, rm, symlink, utimes, writeFile } from "node:fs/promises";
import { join, posix } from "node:path";
import { FIXED_TIME, type FileTree, listTree } from "./file-tree.ts";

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
    await rm(path, { force: true });
    if (entry.kind === "link") {
      await symlink(entry.target, path);
      continue;
    }
    await (Buffer.isBuffer(entry.content) ? writeFile(path, entry.content) : copyFile(entry.content.source, path));
    await chmod(path, entry.mode);
    created.push(path);
  }
  for (const path of created) await utimes(path, FIXED_TIME, FIXED_TIME);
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
