// Puts a file on the host. Its content is first written whole under a hidden name. A new file is that one, renamed. A
// file that is already there has the content copied into it, as cp does, since only so does it keep its owner, its ACL
// and its other attributes on every system.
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
import { randomId } from "../../random-id.ts";
import { type Entry, OWNER_MAY_WRITE, toBytes, toName, toText } from "./job.ts";

const BLOCK_BYTES = 4096;
const ZEROS = Buffer.alloc(BLOCK_BYTES);
const COPY_BYTES = 1024 * 1024;
/** Less than this is written without leaving the thread, which is several times faster. */
const SHORT_WRITE_BYTES = 256 * 1024;
/** What a folder answers when it takes no new file, though a file in it may be writable. */
const CLOSED_FOLDER = ["EACCES", "EPERM", "EROFS"];

const [readAt, writeAt] = [promisify(read), promisify(write)];

export async function placeFile(
  path: string,
  entry: Entry,
  content: Iterable<Uint8Array> | AsyncIterable<Uint8Array>,
): Promise<void> {
  const found = lstatSync(toBytes(path), { throwIfNoEntry: false });
  const old = found?.isFile() ? found : undefined;
  // In a tree the guest chooses the names, and a file's other hard links may lie outside the destination.
  const inPlace = old && (old.nlink === 1 || entry.path === "");
  await withHiddenName(path, async (hidden) => {
    const [fd, elsewhere] = openDraft(hidden, inPlace);
    let written = false;
    try {
      let size = 0;
      for await (const data of content) {
        await (entry.sparse ? writeSparsely : writeAll)(fd, data, size);
        size += data.length;
      }
      if (entry.sparse) ftruncateSync(fd, size);
      if (inPlace) {
        const failure = await overwrite(path, old, entry, fd, size);
        if (failure && elsewhere) throw failure;
        written = !failure;
      }
      if (!written) {
        const sameOwner = !old || attempt(() => fchownSync(fd, old.uid, old.gid));
        fchmodSync(fd, old ? old.mode & (sameOwner ? 0o777 : 0o707) : entry.mode);
        futimesSync(fd, new Date(), timeOf(entry));
      }
    } finally {
      closeSync(fd);
      if (elsewhere) rmSync(elsewhere);
    }
    if (written) rmSync(hidden, { force: true });
    else renameSync(hidden, toBytes(path));
  });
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
async function overwrite(path: string, old: Stats, entry: Entry, draft: number, size: number): Promise<unknown> {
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
