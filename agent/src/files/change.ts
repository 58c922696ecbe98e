// The changes that move no content.
import { randomBytes } from "node:crypto";
import { constants } from "node:fs";
import { AT_FDCWD, type ByteString, FileStatus, fileCall, type Time } from "@guestwire/linux";
import { invalid } from "../fault.ts";
import { eachGroupOfNames } from "./directory-names.ts";
import { FAILED, type Place } from "./place.ts";

export const DIRECTORY_MODE = 0o755;
const SETGID = 0o2000;
/** A level of a removal holds a descriptor and a buffer. No path can name anything deeper. */
export const MAX_DEPTH = 2048;

export interface Attributes {
  mode?: number;
  modifiedAt?: Time;
}

export function temporaryName(): ByteString {
  return `.guestwire-${randomBytes(8).toString("hex")}`;
}

export function isTemporaryName(name: ByteString): boolean {
  return /^\.guestwire-[0-9a-f]{16}$/.test(name);
}

export async function makeDirectory(place: Place, mode: number, createParents: boolean): Promise<void> {
  const status = new FileStatus();
  const attempt = (): Promise<readonly [number, number]> =>
    place.each([
      fileCall.makeDirectory(AT_FDCWD, place.path, mode),
      fileCall.status(AT_FDCWD, place.path, true, status),
    ]);
  let [made, found] = await attempt();
  if (made === FAILED.ENOENT && createParents) {
    await makeDirectory(place.parent, DIRECTORY_MODE, true);
    [made, found] = await attempt();
  }
  if (made < 0 && createParents && found === 0 && status.format === constants.S_IFDIR) return;
  place.check(made);
  // mkdir applies the umask, and passes on the parent's setgid bit, which is wanted.
  const wanted = mode | (status.mode & SETGID);
  if (found === 0 && status.mode !== wanted) await place.must(fileCall.setMode(place.path, wanted));
}

export async function makeSymlink(place: Place, target: ByteString, modifiedAt: Time | undefined): Promise<void> {
  const create = (path: ByteString) => [
    fileCall.symlink(target, AT_FDCWD, path),
    ...(modifiedAt ? [fileCall.setModified(AT_FDCWD, path, false, modifiedAt)] : []),
  ];
  const created = await place.attempt(...create(place.path));
  if (created !== FAILED.EEXIST) return void place.check(created);
  const { path } = place.parent.below(temporaryName());
  const forget = place.note(path);
  const replaced = await place.attempt(...create(path), fileCall.rename(AT_FDCWD, path, place.path));
  if (replaced < 0) await place.attempt(fileCall.unlink(AT_FDCWD, path));
  forget();
  place.check(replaced);
}

export async function setAttributes(place: Place, { mode, modifiedAt }: Attributes): Promise<void> {
  await place.must(
    fileCall.status(AT_FDCWD, place.path, true, new FileStatus()),
    ...(modifiedAt ? [fileCall.setModified(AT_FDCWD, place.path, true, modifiedAt)] : []),
    ...(mode === undefined ? [] : [fileCall.setMode(place.path, mode)]),
  );
}

export async function remove(place: Place, recursive: boolean, ignoreMissing: boolean): Promise<void> {
  // Removing "x/.." would empty the directory that holds x.
  if ([".", ".."].includes(place.name)) throw invalid("path", `ends in "${place.name}": name the directory itself`);
  let result = await place.attempt(fileCall.unlink(AT_FDCWD, place.path));
  if (result === FAILED.EISDIR) result = await removeDirectory(place, AT_FDCWD, place.path, recursive ? MAX_DEPTH : 0);
  if (result !== FAILED.ENOENT || !ignoreMissing) place.check(result);
}

/**
 * Works from descriptors and follows no link, so that a program cannot steer it out of the tree. It enters only what
 * rmdir calls not empty: a mount point is EBUSY before that.
 */
async function removeDirectory(place: Place, parent: number, name: ByteString, depth: number): Promise<number> {
  const result = await place.attempt(fileCall.removeDirectory(parent, name));
  if (result !== FAILED.ENOTEMPTY || depth === 0) return result;
  const flags = constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW;
  const dir = await place.must(fileCall.open(parent, name.replace(/\/+$/, ""), flags));
  try {
    await eachGroupOfNames(place, dir, async (names) => {
      const results = await place.each(names.map((each) => fileCall.unlink(dir, each)));
      for (const [index, each] of names.entries()) {
        let removed = results[index] ?? 0;
        if (removed === FAILED.EISDIR) removed = await removeDirectory(place.below(each), dir, each, depth - 1);
        if (removed < 0 && removed !== FAILED.ENOENT) throw place.below(each).fault(removed);
      }
    });
  } finally {
    await place.close(dir);
  }
  return place.attempt(fileCall.removeDirectory(parent, name));
}
