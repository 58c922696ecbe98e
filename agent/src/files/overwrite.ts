// Copies new content into an existing file in place. This is for a file that cannot be replaced by a rename: one with
// other hard links, a mount point, one in a directory where no file can be created, or one whose owner or attributes a
// new file could not be given.
import { constants } from "node:fs";
import { type ByteString, FileStatus, fileCall, pathThrough } from "@guestwire/linux";
import { Fault } from "../fault.ts";
import type { Attributes } from "./change.ts";
import { copyContent, copyRange, dataRanges } from "./content.ts";
import { requireRegular } from "./describe.ts";
import { FAILED, type PathAccess } from "./path-access.ts";

const OWNER_MAY_WRITE = 0o200;
export const NO_SPACE_ERRORS = [FAILED.ENOSPC, FAILED.EDQUOT, FAILED.EFBIG];

export interface OverwriteOptions extends Attributes {
  sync: boolean;
  keepMode?: boolean;
  force?: boolean;
  /** If true, `modifiedAt` is skipped when the user may not set it. `keepMode` implies this. */
  timeIsOptional?: boolean;
}

interface Target {
  dir: number;
  name: ByteString;
  status: FileStatus;
}

interface Content {
  fd: number;
  size: number;
  /** Called just before the file changes, with the mode that the file is to have. */
  beforeChange?(mode: number): Promise<void>;
}

/**
 * Resolves with the file's new status. The caller must hold the file's lock, because two concurrent copies would mix
 * their contents.
 */
export async function overwrite(
  access: PathAccess,
  target: Target,
  content: Content,
  options: OverwriteOptions,
): Promise<FileStatus> {
  const fd = await openForWriting(access, target, options.force ?? false);
  return fill(access, fd, content, options).finally(() => access.close(fd));
}

async function openForWriting(access: PathAccess, { dir, name, status }: Target, force: boolean): Promise<number> {
  const open = fileCall.open(
    dir,
    name,
    constants.O_WRONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK | constants.O_NOCTTY,
  );
  const fd = await access.attempt(open);
  if (fd !== FAILED.EACCES || !force) return access.check(fd);
  const path = pathThrough(dir, name);
  const [, forced] = await access.attemptAll([
    fileCall.setMode(path, status.mode | OWNER_MAY_WRITE),
    open,
    fileCall.setMode(path, status.mode),
  ]);
  return access.check(forced);
}

/**
 * Does the copy. Every step that can be refused is tried before the first byte changes, so that a failure leaves the
 * old content.
 */
async function fill(access: PathAccess, fd: number, content: Content, options: OverwriteOptions): Promise<FileStatus> {
  const { keepMode, modifiedAt } = options;
  const old = new FileStatus();
  await access.must(fileCall.status(fd, "", true, old));
  requireRegular(access, old);
  const mode = keepMode ? old.mode : (options.mode ?? old.mode);
  // Only the owner may set a file's time. Setting the current time again tests that right, and changes nothing.
  if (modifiedAt && !keepMode && !options.timeIsOptional)
    await access.must(fileCall.setModified(fd, "", true, old.modified));
  await content.beforeChange?.(mode);
  try {
    await reserveSpace(access, fd, Number(old.size), content);
    if (mode !== old.mode) await access.must(fileCall.setMode(fd, mode));
  } catch (error) {
    // Truncating frees the space that was reserved past the end of the file.
    await access.attemptAll([fileCall.setSize(fd, Number(old.size)), fileCall.setModified(fd, "", true, old.modified)]);
    throw error;
  }

  await copyContent(access, content.fd, content.size, fd, Number(old.size)).catch((error) => {
    // This copy only overwrites existing bytes, but a copy-on-write file system such as btrfs can still run out of
    // space.
    if (!(error instanceof Fault)) throw error;
    throw new Fault(error.code, `${error.message}; it holds parts of both contents: write it again`, error.facts);
  });
  // A write clears setuid and setgid. Only the owner may set them again, so for any other user they stay cleared.
  await access.attemptAll([
    ...(mode > 0o777 ? [fileCall.setMode(fd, mode)] : []),
    ...(modifiedAt ? [fileCall.setModified(fd, "", true, modifiedAt)] : []),
  ]);
  const status = new FileStatus();
  await access.must(...(options.sync ? [fileCall.sync(fd)] : []), fileCall.status(fd, "", true, status));
  return status;
}

/**
 * Reserves disk space for the new content. Where fallocate is not supported, it writes the part of the content that
 * lies past the old end instead.
 */
async function reserveSpace(access: PathAccess, fd: number, oldSize: number, content: Content): Promise<void> {
  for await (const [start, end] of dataRanges(access, content.fd, content.size)) {
    const reserved = await access.attempt(fileCall.reserve(fd, start, end - start));
    if (NO_SPACE_ERRORS.includes(reserved)) throw access.fault(reserved);
    if (reserved < 0) await copyRange(access, content.fd, fd, Math.max(start, oldSize), end);
  }
}
