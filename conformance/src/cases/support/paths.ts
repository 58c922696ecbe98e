// Safe paths for requests that change or delete something. A faulty backend may resolve a path from the wrong
// directory, or truncate it. These paths are built so that even then they name none of the user's files.
//
// There is no safe form of the empty path, which a backend may take for its workspace, nor of a `_bytes` field, which a
// backend may ignore. So no case passes either as the target of Remove, Move, MakeSymlink, SetAttributes or Listen.
import { basename } from "node:path/posix";
import type { Context } from "../../case.ts";

/** A relative path that leads to `name` in the case's folder from any directory. */
export function relativePath(t: Context, name: string): string {
  return `${"../".repeat(32)}${t.dir.slice(1)}/${name}`;
}

/** A relative target for a link in the case's folder. It leads to `name` from there, and nowhere from elsewhere. */
export function linkTarget(t: Context, name: string): string {
  return `../${basename(t.dir)}/${name}`;
}

/** The path of a socket in the case's folder that has exactly `bytes` bytes. */
export function socketPathOf(t: Context, bytes: number): string {
  const room = bytes - Buffer.byteLength(`${t.dir}/`);
  if (room < 2) t.unsupported("the scratch folder's path is too long to hold a socket");
  return `${t.dir}/${"s".repeat(room)}`;
}
