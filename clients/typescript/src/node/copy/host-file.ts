// Writes a file on the host so that a failed copy leaves the old content.
//
// The content first goes into a temporary file with a hidden name. That file gets the old file's owner, mode and
// extended attributes, and is then renamed over it.
//
// Sometimes a rename would change more than the content: the metadata cannot be reproduced (as on any system but
// Linux), the file has other hard links or is a mount point, or its folder is read-only. The temporary file is then
// copied into the old file instead, as cp does. `placeFile` has the exceptions for hard links.
import {
  chmodSync,
  closeSync,
  constants,
  fchmodSync,
  fchownSync,
  fstatSync,
  ftruncateSync,
  futimesSync,
  lstatSync,
  openSync,
  read,
  renameSync,
  rmSync,
  type Stats,
  write,
  writeSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { promisify } from "node:util";
import { createFiles, type NewFile } from "@guestwire/linux";
import { randomId } from "../../random-id.ts";
import { copyExtendedAttributes } from "./host-attributes.ts";
import { type Entry, OWNER_MAY_WRITE, toBytes, toName, toText } from "./job.ts";

const OWNER_MAY_READ = 0o400;
const ANYONE_MAY_WRITE = 0o222;
const BLOCK_BYTES = 4096;
const ZEROS = Buffer.alloc(BLOCK_BYTES);
const COPY_BYTES = 1024 * 1024;
/** A smaller write is made synchronously, which is several times faster than using the thread pool. */
const SHORT_WRITE_BYTES = 256 * 1024;
/** The errnos from a folder in which no file can be created, although an existing file in it may be writable. */
const READ_ONLY_FOLDER = ["EACCES", "EPERM", "EROFS"];

type Content = Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

const [readAt, writeAt] = [promisify(read), promisify(write)];

export type SmallFile = NewFile & { entry: Entry };

/** Writes a batch of small files. The addon creates the new ones in one call, with no temporary files. */
export async function placeSmallFiles(files: SmallFile[]): Promise<void> {
  const dense = files.filter(({ entry }) => !entry.sparse);
  // This fails on a platform without the addon. Every file then takes the general path.
  const created = new Set(await createFiles(dense, undefined).catch(() => []));
  for (const file of files) if (!created.has(file)) await placeFile(file.path, file.entry, [file.data]);
}

export async function placeFile(path: string, entry: Entry, content: Content): Promise<void> {
  const found = lstatSync(toBytes(path), { throwIfNoEntry: false });
  const old = found?.isFile() ? found : undefined;
  // A file with other hard links is normally overwritten in place, but is replaced in two cases. Inside a tree, the
  // guest chooses the names, and the other links may lie outside the destination. And a read-only file is probably an
  // object in a shared store, such as git's.
  const mayOverwrite = old && (old.nlink === 1 || (entry.path === "" && (old.mode & ANYONE_MAY_WRITE) !== 0));
  await withHiddenName(path, async (hidden) => {
    const [fd, elsewhere] = openTemp(hidden, mayOverwrite);
    try {
      let sameMetadata: boolean;
      try {
        await fillTemp(fd, entry, content);
        if (!old) fchmodSync(fd, entry.mode);
        sameMetadata = !old || (!elsewhere && (await copyMetadata(fd, path, old)));
      } finally {
        closeSync(fd);
      }
      if (mayOverwrite && (!sameMetadata || old.nlink > 1)) {
        const failure = await overwrite(path, old, entry, elsewhere ?? hidden);
        if (!failure) return;
        if (elsewhere) throw failure;
      }
      try {
        renameSync(hidden, toBytes(path));
      } catch (error) {
        const isMountPoint = (error as NodeJS.ErrnoException).code === "EBUSY";
        const failure = isMountPoint && mayOverwrite ? await overwrite(path, old, entry, hidden) : error;
        if (failure) throw failure;
      }
    } finally {
      if (old) rmSync(elsewhere ?? hidden, { force: true });
    }
  });
}

async function fillTemp(fd: number, entry: Entry, content: Content): Promise<void> {
  let size = 0;
  for await (const data of content) {
    await (entry.sparse ? writeSparsely : writeAll)(fd, data, size);
    size += data.length;
  }
  if (entry.sparse) ftruncateSync(fd, size);
  futimesSync(fd, new Date(), timeOf(entry));
}

/**
 * Gives the temporary file the old file's owner, group, attributes and mode. Returns false if they could not all be
 * reproduced. In that case the file still grants its group no more access than the old one did.
 */
async function copyMetadata(temp: number, path: string, old: Stats): Promise<boolean> {
  const sameGroup = succeeds(() => fchownSync(temp, -1, old.gid));
  const sameOwner = succeeds(() => fchownSync(temp, old.uid, -1));
  const sameAttributes = await copyExtendedAttributes(path, temp);
  // With a Linux ACL, the group bits are the ACL's mask, which may allow more than the owning group really has.
  const groupIsSafe = sameGroup && (sameAttributes || process.platform !== "linux");
  // The owner must be able to read the temporary file, since it may still have to be copied into the old file.
  const sameMetadata = sameGroup && sameOwner && sameAttributes && (old.mode & OWNER_MAY_READ) !== 0;
  fchmodSync(temp, (old.mode & (groupIsSafe ? 0o777 : 0o707)) | OWNER_MAY_READ);
  return sameMetadata;
}

/**
 * Calls `work` with an unused hidden name beside `path`. If `work` fails, the hidden file is removed and the error is
 * reworded to name `path`.
 */
export async function withHiddenName(path: string, work: (hidden: Buffer) => void | Promise<void>): Promise<void> {
  const folder = path.replace(process.platform === "win32" ? /[^/\\]*$/ : /[^/]*$/, "");
  const hidden = toBytes(`${folder}.guestwire-${randomId()}`);
  try {
    await work(hidden);
  } catch (error) {
    succeeds(() => rmSync(hidden, { force: true }));
    const failure = error as NodeJS.ErrnoException;
    if (failure.path !== undefined) {
      failure.message = failure.message.replace(/'.*/s, JSON.stringify(toText(path)).replaceAll("$", "$$$$"));
      failure.path = toText(path);
    }
    throw error;
  }
}

/** Returns the time in seconds as a string, because Node takes a negative number to mean "now". */
export function timeOf({ modifiedAt }: Entry): string {
  return String(Number(modifiedAt.seconds) + modifiedAt.nanos / 1e9);
}

/** Runs a call that may be refused, such as one that only a file's owner may make. Returns whether it succeeded. */
export function succeeds(call: () => void): boolean {
  try {
    call();
    return true;
  } catch {
    return false;
  }
}

/**
 * Creates the temporary file. If the folder refuses, it may fall back to the system's tmpdir, and returns that path.
 */
function openTemp(hidden: Buffer, mayBeElsewhere: boolean | undefined): [fd: number, elsewhere?: Buffer] {
  try {
    return [openSync(hidden, "wx+", 0o600)];
  } catch (error) {
    if (!mayBeElsewhere || !READ_ONLY_FOLDER.includes((error as NodeJS.ErrnoException).code ?? "")) throw error;
    const elsewhere = toBytes(`${toName(tmpdir())}/.guestwire-${randomId()}`);
    return [openSync(elsewhere, "wx+", 0o600), elsewhere];
  }
}

/**
 * Copies the temporary file into the old file. It cannot be aborted halfway.
 *
 * If it throws, the old content is intact. If it returns an error, the caller should rename the temporary file over the
 * old one instead: either the old file is a running program, which cannot be written, or its content is already
 * damaged.
 */
async function overwrite(path: string, old: Stats, entry: Entry, tempPath: Buffer): Promise<unknown> {
  const temp = openSync(tempPath, "r");
  const { size } = fstatSync(temp);
  const buffer = Buffer.allocUnsafe(Math.min(size, COPY_BYTES));
  const copy = async (fd: number, start: number, end: number): Promise<void> => {
    for (let at = start; at < end; at += buffer.length) {
      const { bytesRead } = await readAt(temp, buffer, 0, Math.min(buffer.length, end - at), at);
      await (entry.sparse ? writeSparsely : writeAll)(fd, buffer.subarray(0, bytesRead), at);
    }
  };
  let fd: number | undefined;
  let damaged = false;
  try {
    const opened = openOld(toBytes(path), old);
    fd = opened;
    // Clear setuid and setgid first, so that content from the guest cannot run with the rights of the file's owner.
    if (old.mode & 0o6000) succeeds(() => fchmodSync(opened, old.mode & 0o777));
    // Write the part beyond the old end of the file first, so that a full disk leaves the old content intact.
    const overlap = entry.sparse ? size : Math.min(fstatSync(fd).size, size);
    await copy(fd, overlap, size).catch((error) => {
      ftruncateSync(opened, overlap);
      throw error;
    });
    damaged = true;
    // Node cannot punch holes, so a sparse file is emptied and then written sparsely.
    if (entry.sparse) ftruncateSync(fd, 0);
    await copy(fd, 0, overlap);
    ftruncateSync(fd, size);
    succeeds(() => futimesSync(opened, new Date(), timeOf(entry)));
    return undefined;
  } catch (error) {
    if (damaged || (error as NodeJS.ErrnoException).code === "ETXTBSY") return error;
    throw error;
  } finally {
    closeSync(temp);
    if (fd !== undefined) closeSync(fd);
  }
}

/**
 * Opens the old file for writing. If it is read-only, as after an earlier copy, it is made writable just for the open.
 */
function openOld(path: Buffer, { mode }: Stats): number {
  const unlocked = !(mode & OWNER_MAY_WRITE) && succeeds(() => chmodSync(path, (mode & 0o7777) | OWNER_MAY_WRITE));
  try {
    return openSync(path, constants.O_WRONLY | (constants.O_NOFOLLOW ?? 0));
  } finally {
    if (unlocked) chmodSync(path, mode & 0o7777);
  }
}

async function writeAll(fd: number, data: Uint8Array, offset: number): Promise<void> {
  for (let done = 0; done < data.length; ) {
    const rest = [data, done, data.length - done, offset + done] as const;
    done += data.length < SHORT_WRITE_BYTES ? writeSync(fd, ...rest) : (await writeAt(fd, ...rest)).bytesWritten;
  }
}

/** Skips each block of zeros, leaving a hole. The caller must set the file's size afterwards. */
async function writeSparsely(fd: number, data: Uint8Array, offset: number): Promise<void> {
  let start = 0;
  for (let at = 0; at < data.length; ) {
    const end = Math.min(data.length, at + BLOCK_BYTES - ((offset + at) % BLOCK_BYTES));
    if (ZEROS.compare(data, at, end, 0, end - at) === 0) {
      if (start < at) await writeAll(fd, data.subarray(start, at), offset + start);
      start = end;
    }
    at = end;
  }
  await writeAll(fd, data.subarray(start), offset + start);
}
