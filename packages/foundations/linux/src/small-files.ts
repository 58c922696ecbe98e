// Reads or creates many small files in two trips to a thread. Only the plain case is dealt with here. A file that is
// unusual, or for which a call fails, is left as it was, and the caller takes it by itself.
import { constants } from "node:fs";
import { constants as system } from "node:os";
import { AT_FDCWD, type ByteString, O_TMPFILE } from "./file-calls.ts";
import { FileStatuses, makeCallsForEach, packPaths, packRoom, rowCall } from "./file-rows.ts";
import { FileStatus, type Time } from "./file-status.ts";
import type { Credentials } from "./spawn.ts";

/** The last two are for a device or a FIFO that takes a file's place after its path was looked at. */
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

/** Where the thread tells how far it has got. In shared memory, that outlasts a kill. */
export interface LinkTrace {
  /** Of the file that was last about to get its name. */
  before: FileStatus;
  /** A LINK_MARK for each file. */
  marks: Uint8Array;
}

/** Resolves with an entry for each regular file that has 1 to `maxBytes` bytes, and that plainly stood still meanwhile. */
export async function readFiles(
  wanted: { path: ByteString; maxBytes: number }[],
  credentials: Credentials | undefined,
): Promise<(WholeFile | undefined)[]> {
  const statuses = new FileStatuses(wanted.length);
  const look = rowCall.statusAt(AT_FDCWD, packPaths(wanted.map(({ path }) => path)), true, statuses);
  const found = await makeCallsForEach(wanted.length, [look], credentials);
  const nowMs = Date.now();
  const files: { index: number; path: ByteString; status: FileStatus; size: number }[] = [];
  wanted.forEach(({ path, maxBytes }, index) => {
    const status = statuses.at(index);
    const size = Number(status.size);
    // The files that the kernel makes up as they are read, as in /proc, have no blocks.
    const isStored = found[index] === 0 && status.format === constants.S_IFREG && status.allocatedBytes > 0n;
    if (isStored && size > 0 && size <= maxBytes && status.isSettled(nowMs)) files.push({ index, path, status, size });
  });

  const sizes = files.map(({ size }) => size);
  const room = packRoom(sizes);
  const requireUnchanged = rowCall.requireStatus(statuses.only(files.map(({ index }) => index)));
  const calls = [
    rowCall.open(packPaths(files.map(({ path }) => path)), READ_FLAGS),
    ...requireUnchanged,
    rowCall.read(room, sizes),
    rowCall.requireResult(sizes),
    // Only a read shows where a file really ends.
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
 * Creates those of the files whose path is free, and resolves with them. Each has its content, mode and time before it
 * gets its name. `beginTrace` is told which will be tried, in their order.
 */
export async function createFiles<File extends NewFile>(
  wanted: File[],
  credentials: Credentials | undefined,
  beginTrace?: (files: File[]) => LinkTrace,
): Promise<File[]> {
  const look = rowCall.statusAt(AT_FDCWD, packPaths(wanted.map(({ path }) => path)), false, new FileStatus());
  const found = await makeCallsForEach(wanted.length, [look], credentials);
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
