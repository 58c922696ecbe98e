// The file changes that transfer no content: making directories and links, setting attributes, and removing.

import { constants } from "node:fs";
import { AT_FDCWD, type ByteString, type FileCall, FileStatus, fileCall, type Time } from "@guestwire/linux";
import { invalid } from "../fault.ts";
import { freshHex } from "../os/fresh-random.ts";
import { EARLIEST_SECONDS, LATEST_SECONDS } from "./describe.ts";
import { eachGroupOfNames } from "./directory-names.ts";
import { FAILED, type PathAccess } from "./path-access.ts";
import type { Moved } from "./progress.ts";
import { packTime } from "./stored-time.ts";

export const DIRECTORY_MODE = 0o755;
const SETGID = 0o2000;
/**
 * The depth limit of a recursive removal, each level of which holds a descriptor and a buffer. No path can name
 * anything deeper.
 */
export const MAX_DEPTH = 2048;

export interface Attributes {
  mode?: number;
  modifiedAt?: Time;
}

/** Validates a request's mode and modification time. */
export function attributesOf({ mode, modifiedAt }: Attributes): Attributes {
  if (mode !== undefined && mode > 0o7777) throw invalid("mode", `is 0${mode.toString(8)}: give at most 07777`);
  const { seconds = 0n, nanos = 0 } = modifiedAt ?? {};
  if (seconds < EARLIEST_SECONDS || seconds > LATEST_SECONDS || nanos < 0 || nanos >= 1e9)
    throw invalid("modified_at", "is not a time in the years 1 to 9999");
  return { mode, modifiedAt };
}

export function temporaryName(): ByteString {
  return `.guestwire-${freshHex(16)}`;
}

export function isTemporaryName(name: ByteString): boolean {
  return /^\.guestwire-[0-9a-f]{16}$/.test(name);
}

export async function makeDirectory(access: PathAccess, mode: number, createParents: boolean): Promise<void> {
  const { path } = access;
  const attempt = (): Promise<number> =>
    access.attemptCommit({ kind: "make-directory", path, mode }, [fileCall.makeDirectory(AT_FDCWD, path, mode)]);
  let made = await attempt();
  if (made === FAILED.ENOENT && createParents) {
    await makeParents(access);
    made = await attempt();
  }
  const status = new FileStatus();
  const found = await access.attempt(fileCall.status(AT_FDCWD, path, true, status));
  if (made < 0 && createParents && found === 0 && status.format === constants.S_IFDIR) return;
  access.check(made);
  if (found === 0) await undoUmask(access, status, mode);
}

export function makeParents(access: PathAccess): Promise<void> {
  return makeDirectory(access.parent.untraced, DIRECTORY_MODE, true);
}

/**
 * Gives a new directory its exact mode. mkdir applies the umask, which this undoes. It also passes on the parent's
 * setgid bit, which this keeps.
 */
export async function undoUmask(directory: PathAccess, status: FileStatus, mode: number): Promise<void> {
  const wanted = mode | (status.mode & SETGID);
  if (status.mode !== wanted) await directory.must(fileCall.setMode(directory.path, wanted));
}

export async function makeSymlink(access: PathAccess, target: ByteString, modifiedAt: Time | undefined): Promise<void> {
  const setTime = (path: ByteString) => (modifiedAt ? [fileCall.setModified(AT_FDCWD, path, false, modifiedAt)] : []);
  const created = await access.attemptCommit(
    { kind: "make-symlink", path: access.path, modifiedAt: packTime(modifiedAt) },
    [fileCall.symlink(target, AT_FDCWD, access.path)],
  );
  if (created === 0 && modifiedAt) await access.must(...setTime(access.path));
  if (created !== FAILED.EEXIST) return void access.check(created);
  const { path } = access.parent.below(temporaryName());
  access.progress?.note({ hidden: path });
  let replaced = await access.attempt(fileCall.symlink(target, AT_FDCWD, path), ...setTime(path));
  if (replaced === 0)
    replaced = await access.attemptCommit({ kind: "rename", path, to: access.path }, [
      fileCall.rename(AT_FDCWD, path, access.path),
    ]);
  if (replaced < 0) await access.attempt(fileCall.unlink(AT_FDCWD, path));
  access.check(replaced);
}

export async function setAttributes(access: PathAccess, { mode, modifiedAt }: Attributes): Promise<void> {
  const { path } = access;
  const calls = [
    fileCall.status(AT_FDCWD, path, true, new FileStatus()),
    ...(modifiedAt ? [fileCall.setModified(AT_FDCWD, path, true, modifiedAt)] : []),
    ...(mode === undefined ? [] : [fileCall.setMode(path, mode)]),
  ];
  access.check(
    await access.attemptCommit({ kind: "set-attributes", path, mode, modifiedAt: packTime(modifiedAt) }, calls),
  );
}

/** `moved` is given if this removal is the last step of a move between file systems. */
export async function remove(
  access: PathAccess,
  recursive: boolean,
  ignoreMissing: boolean,
  moved?: Moved,
): Promise<void> {
  const { path } = access;
  // Removing "x/.." would empty the directory that holds x.
  if ([".", ".."].includes(access.name)) throw invalid("path", `ends in "${access.name}": name the directory itself`);
  // Only the removal of the path itself is the commit point. Until then, a retry simply continues the same removal.
  const decide = (call: FileCall): Promise<number> => access.attemptCommit({ kind: "remove", path, moved }, [call]);
  let result = await decide(fileCall.unlink(AT_FDCWD, path));
  if (result === FAILED.EISDIR)
    result = await removeDirectory(access, AT_FDCWD, path, recursive ? MAX_DEPTH : 0, decide);
  if (result !== FAILED.ENOENT || !ignoreMissing) access.check(result);
}

/**
 * Removes a directory and, if `depth` allows, its content. It works from descriptors and follows no link, so that a
 * program cannot redirect it out of the tree. It descends only where rmdir fails with ENOTEMPTY, so it never enters a
 * mount point, for which rmdir fails with EBUSY.
 */
async function removeDirectory(
  access: PathAccess,
  parent: number,
  name: ByteString,
  depth: number,
  attempt = (call: FileCall): Promise<number> => access.attempt(call),
): Promise<number> {
  const result = await attempt(fileCall.removeDirectory(parent, name));
  if (result !== FAILED.ENOTEMPTY || depth === 0) return result;
  const flags = constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW;
  const dir = await access.must(fileCall.open(parent, name.replace(/\/+$/, ""), flags));
  try {
    await eachGroupOfNames(access, dir, async (names) => {
      const results = await access.attemptAll(names.map((each) => fileCall.unlink(dir, each)));
      for (const [index, each] of names.entries()) {
        let removed = results[index] ?? 0;
        if (removed === FAILED.EISDIR) removed = await removeDirectory(access.below(each), dir, each, depth - 1);
        if (removed < 0 && removed !== FAILED.ENOENT) throw access.below(each).fault(removed);
      }
    });
  } finally {
    await access.close(dir);
  }
  return attempt(fileCall.removeDirectory(parent, name));
}
