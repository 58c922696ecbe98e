// Puts a file on the host. Its content is first written whole under a hidden name. That draft is given the old file's
// owner, mode and extended attributes, and then its name. Where that would change more than the content, or on a system
// other than Linux, the content is copied into the old file instead, as cp does.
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
/** Less than this is written without leaving the thread, which is several times faster. */
const SHORT_WRITE_BYTES = 256 * 1024;
/** What a folder answers when it takes no new file, though a file in it may be writable. */
const CLOSED_FOLDER = ["EACCES", "EPERM", "EROFS"];

type Content = Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

const [readAt, writeAt] = [promisify(read), promisify(write)];

export type SmallFile = NewFile & { entry: Entry };

/** The addon creates the new ones together, on a thread and with no hidden names. */
export async function placeSmallFiles(files: SmallFile[]): Promise<void> {
  const dense = files.filter(({ entry }) => !entry.sparse);
  // This fails where there is no addon.
  const created = new Set(await createFiles(dense, undefined).catch(() => []));
  for (const file of files) if (!created.has(file)) await placeFile(file.path, file.entry, [file.data]);
}

export async function placeFile(path: string, entry: Entry, content: Content): Promise<void> {
  const found = lstatSync(toBytes(path), { throwIfNoEntry: false });
  const old = found?.isFile() ? found : undefined;
  // A file's other hard links are parted from it in a tree, where the guest chooses the names and those links may lie
  // outside the destination. So are those of a read-only file, which is an entry of a shared store, such as git's.
  const mayOverwrite = old && (old.nlink === 1 || (entry.path === "" && (old.mode & ANYONE_MAY_WRITE) !== 0));
  await withHiddenName(path, async (hidden) => {
    const [fd, elsewhere] = openDraft(hidden, mayOverwrite);
    try {
      let alike: boolean;
      try {
        await fillDraft(fd, entry, content);
        if (!old) fchmodSync(fd, entry.mode);
        alike = !old || (!elsewhere && (await imitate(fd, path, old)));
      } finally {
        closeSync(fd);
      }
      if (mayOverwrite && (!alike || old.nlink > 1)) {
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

async function fillDraft(fd: number, entry: Entry, content: Content): Promise<void> {
  let size = 0;
  for await (const data of content) {
    await (entry.sparse ? writeSparsely : writeAll)(fd, data, size);
    size += data.length;
  }
  if (entry.sparse) ftruncateSync(fd, size);
  futimesSync(fd, new Date(), timeOf(entry));
}

/** False if the draft could not be made just like the old file. It is then no more open to the group than that is. */
async function imitate(draft: number, path: string, old: Stats): Promise<boolean> {
  const sameGroup = attempt(() => fchownSync(draft, -1, old.gid));
  const sameOwner = attempt(() => fchownSync(draft, old.uid, -1));
  const sameAttributes = await copyExtendedAttributes(path, draft);
  // Under Linux's ACLs the group's bits are the most that any entry allows, which may be more than the group has.
  const groupIsSafe = sameGroup && (sameAttributes || process.platform !== "linux");
  // The owner may always read it, since it may yet be copied into the old file.
  const alike = sameGroup && sameOwner && sameAttributes && (old.mode & OWNER_MAY_READ) !== 0;
  fchmodSync(draft, (old.mode & (groupIsSafe ? 0o777 : 0o707)) | OWNER_MAY_READ);
  return alike;
}

/** Gives `work` a free name beside `path`. After a failure that name is removed, and the error speaks of `path`. */
export async function withHiddenName(path: string, work: (hidden: Buffer) => void | Promise<void>): Promise<void> {
  const folder = path.replace(process.platform === "win32" ? /[^/\\]*$/ : /[^/]*$/, "");
  const hidden = toBytes(`${folder}.guestwire-${randomId()}`);
  try {
    await work(hidden);
  } catch (error) {
    attempt(() => rmSync(hidden, { force: true }));
    const failure = error as NodeJS.ErrnoException;
    if (failure.path !== undefined) {
      failure.message = failure.message.replace(/'.*/s, JSON.stringify(toText(path)).replaceAll("$", "$$$$"));
      failure.path = toText(path);
    }
    throw error;
  }
}

/** As a string, since Node takes a negative number for "now". */
export function timeOf({ modifiedAt }: Entry): string {
  return String(Number(modifiedAt.seconds) + modifiedAt.nanos / 1e9);
}

/** For a call that only a file's owner may make. False if it failed. */
export function attempt(call: () => void): boolean {
  try {
    call();
    return true;
  } catch {
    return false;
  }
}

/** Also gives the draft's name, if it could not have the one asked for. */
function openDraft(hidden: Buffer, mayBeElsewhere: boolean | undefined): [fd: number, elsewhere?: Buffer] {
  try {
    return [openSync(hidden, "wx+", 0o600)];
  } catch (error) {
    if (!mayBeElsewhere || !CLOSED_FOLDER.includes((error as NodeJS.ErrnoException).code ?? "")) throw error;
    const elsewhere = toBytes(`${toName(tmpdir())}/.guestwire-${randomId()}`);
    return [openSync(elsewhere, "wx+", 0o600), elsewhere];
  }
}

/**
 * No signal stops this half way. A failure that it throws has left the old content. One that it returns calls for the
 * draft to take the file's place: the file is a running program, which nobody may write, or its old content is gone.
 */
async function overwrite(path: string, old: Stats, entry: Entry, draftPath: Buffer): Promise<unknown> {
  const draft = openSync(draftPath, "r");
  const { size } = fstatSync(draft);
  const room = Buffer.allocUnsafe(Math.min(size, COPY_BYTES));
  const copy = async (fd: number, start: number, end: number): Promise<void> => {
    for (let at = start; at < end; at += room.length) {
      const { bytesRead } = await readAt(draft, room, 0, Math.min(room.length, end - at), at);
      await (entry.sparse ? writeSparsely : writeAll)(fd, room.subarray(0, bytesRead), at);
    }
  };
  let fd: number | undefined;
  let spoilt = false;
  try {
    const opened = openOld(toBytes(path), old);
    fd = opened;
    // The guest's content must not run with the rights of the file's owner.
    if (old.mode & 0o6000) attempt(() => fchmodSync(opened, old.mode & 0o777));
    // What lies past the old end goes first, so that a full disk leaves the old content.
    const overlap = entry.sparse ? size : Math.min(fstatSync(fd).size, size);
    await copy(fd, overlap, size).catch((error) => {
      ftruncateSync(opened, overlap);
      throw error;
    });
    spoilt = true;
    // Node cannot make a hole in a file, other than by cutting it short.
    if (entry.sparse) ftruncateSync(fd, 0);
    await copy(fd, 0, overlap);
    ftruncateSync(fd, size);
    attempt(() => futimesSync(opened, new Date(), timeOf(entry)));
    return undefined;
  } catch (error) {
    if (spoilt || (error as NodeJS.ErrnoException).code === "ETXTBSY") return error;
    throw error;
  } finally {
    closeSync(draft);
    if (fd !== undefined) closeSync(fd);
  }
}

/** A read-only file of the user's own, such as an earlier copy left, is writable for as long as it takes to open it. */
function openOld(path: Buffer, { mode }: Stats): number {
  const unlocked = !(mode & OWNER_MAY_WRITE) && attempt(() => chmodSync(path, (mode & 0o7777) | OWNER_MAY_WRITE));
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

/** Leaves out each block of zeros, so the file's size must be set afterwards. */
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
