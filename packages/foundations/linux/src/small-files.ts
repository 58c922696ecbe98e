// Reads or creates many small files in two round trips to a worker thread. Only the common case is handled here. A file
// that is unusual, or for which a call fails, is left untouched, and the caller handles it on the general path.
import { constants } from "node:fs";
import { constants as system } from "node:os";
import { AT_FDCWD, type ByteString, O_TMPFILE } from "./file-calls.ts";
import { allocateParts, FileStatuses, makeCallsForEach, packPaths, rowCall } from "./file-rows.ts";
import { FileStatus, type Time } from "./file-status.ts";
import type { Credentials } from "./spawn.ts";

/** O_NONBLOCK and O_NOCTTY guard against a FIFO or a device that replaces the file between the stat and the open. */
export const READ_FLAGS = constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOCTTY;
/** How far `createFiles` has got with a file. */
export const LINK_MARK = { none: 0, linking: 1, linked: 2 };

export interface WholeFile {
  status: FileStatus;
  data: Uint8Array;
}

export interface NewFile {
  path: ByteString;
  data: Uint8Array;
  mode: number;
  modifiedAt: Time | undefined;
}

/**
 * Where the worker thread records its progress. If this is in shared memory, the record survives a kill of the process.
 */
export interface LinkTrace {
  /** The status of the last file that the thread was about to link into its directory. */
  before: FileStatus;
  /** A LINK_MARK for each file. */
  marks: Uint8Array;
}

/**
 * Resolves with the content of each regular file that has 1 to `maxBytes` bytes and provably did not change while it
 * was read. The entries of all other files are undefined.
 */
export async function readFiles(
  wanted: { path: ByteString; maxBytes: number }[],
  credentials: Credentials | undefined,
): Promise<(WholeFile | undefined)[]> {
  const statuses = new FileStatuses(wanted.length);
  const stat = rowCall.statusAt(AT_FDCWD, packPaths(wanted.map(({ path }) => path)), true, statuses);
  const found = await makeCallsForEach(wanted.length, [stat], credentials);
  const nowMs = Date.now();
  const files: { index: number; path: ByteString; status: FileStatus; size: number }[] = [];
  wanted.forEach(({ path, maxBytes }, index) => {
    const status = statuses.at(index);
    const size = Number(status.size);
    // Files whose content the kernel generates at each read, as in /proc, have no blocks.
    const isStored = found[index] === 0 && status.format === constants.S_IFREG && status.allocatedBytes > 0n;
    if (isStored && size > 0 && size <= maxBytes && status.isSettled(nowMs)) files.push({ index, path, status, size });
  });

  const sizes = files.map(({ size }) => size);
  const room = allocateParts(sizes);
  const requireUnchanged = rowCall.requireStatus(statuses.only(files.map(({ index }) => index)));
  const calls = [
    rowCall.open(packPaths(files.map(({ path }) => path)), READ_FLAGS),
    ...requireUnchanged,
    rowCall.read(room, sizes),
    rowCall.requireResult(sizes),
    // The size in the status can be wrong, so one more read must confirm the end of the file.
    rowCall.read(new Uint8Array(1), 1),
    rowCall.requireResult(0),
    ...requireUnchanged,
  ];
  const results = await makeCallsForEach(files.length, calls, credentials);

  const read = new Array<WholeFile | undefined>(wanted.length);
  const { buffer } = room.memory;
  files.forEach(({ index, status, size }, row) => {
    if (results[row] === 0) read[index] = { status, data: new Uint8Array(buffer, room.offsets[row], size) };
  });
  return read;
}

/**
 * Creates each file whose path does not exist yet, and resolves with the files that were created. A file gets its
 * content, mode and time before it is linked into its directory. `beginTrace` is called with the files that will be
 * tried, in order.
 */
export async function createFiles<File extends NewFile>(
  wanted: File[],
  credentials: Credentials | undefined,
  beginTrace?: (files: File[]) => LinkTrace,
): Promise<File[]> {
  const stat = rowCall.statusAt(AT_FDCWD, packPaths(wanted.map(({ path }) => path)), false, new FileStatus());
  const found = await makeCallsForEach(wanted.length, [stat], credentials);
  const files = wanted.filter((_, row) => found[row] === -system.errno.ENOENT);
  if (files.length === 0) return [];

  const paths = files.map(({ path }) => path);
  const directories = paths.map((path) => path.slice(0, path.lastIndexOf("/") + 1) || ".");
  const link = rowCall.link(packPaths(paths));
  const traced = ({ before, marks }: LinkTrace) => [
    rowCall.status(before),
    rowCall.mark(marks, LINK_MARK.linking),
    link,
    rowCall.mark(marks, LINK_MARK.linked),
  ];
  const calls = [
    rowCall.open(packPaths(directories), O_TMPFILE | constants.O_WRONLY, 0o600),
    ...rowCall.writeAll(files.map(({ data }) => data)),
    rowCall.setMode(files.map(({ mode }) => mode)),
    rowCall.setModified(files.map(({ modifiedAt }) => modifiedAt)),
    ...(beginTrace ? traced(beginTrace(files)) : [link]),
  ];
  const results = await makeCallsForEach(files.length, calls, credentials);
  return files.filter((_, row) => results[row] === 0);
}
