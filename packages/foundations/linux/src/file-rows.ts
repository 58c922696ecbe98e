// Makes the same file system calls for many files. The calls are described once, as a table with one row for each file,
// so that a file costs neither a round trip to a worker thread nor JavaScript objects of its own.

import {
  AT_FDCWD,
  type ByteString,
  COMPARED_RANGES,
  call,
  O_CLOEXEC,
  STATX_BASIC_STATS,
  statusFlags,
  submit,
  text,
  UTIME_OMIT,
} from "./file-calls.ts";
import { FileStatus, type Time } from "./file-status.ts";
import { OPENED } from "./gen/addon.ts";
import type { Credentials } from "./spawn.ts";

const NO_PATH = new Uint8Array(1);
/** Enough space for one directory entry with the longest name that any file system allows. */
const MAX_ENTRY_BYTES = 2048;

/** Gives each row of `makeCallsForEach` its own part of `memory`. */
export type Parts = { memory: Uint8Array | BigInt64Array; offsets: Uint32Array };
/** A call in a table. An argument that is an array has one value for each row. */
export type RowCall = readonly (number | ArrayBufferView | Parts | readonly (number | Uint8Array)[])[];

/**
 * Makes the same calls for each of up to 1,024 rows, one row after another, in one round trip to a worker thread. A row
 * stops at its first failure. Resolves with the result of the last call that each row made.
 */
export async function makeCallsForEach(
  rows: number,
  calls: readonly RowCall[],
  credentials: Credentials | undefined,
): Promise<number[]> {
  return rows === 0 ? [] : submit(calls, rows, credentials, 0);
}

/** Describes calls, for `makeCallsForEach`. Those that take no path act on the file that the row has opened. */
export const rowCall = {
  /** A row opens one file at most, which is closed when the row ends. */
  open: (paths: Parts, flags: number, mode = 0) => call("openat", AT_FDCWD, paths, flags | O_CLOEXEC, mode),
  statusAt: (dir: number | number[], paths: Parts, follow: boolean, into: Parts | FileStatus) =>
    call("statx", dir, paths, statusFlags(follow), STATX_BASIC_STATS, into instanceof FileStatus ? into.bytes : into),
  status: (into: FileStatus) => call("statx", OPENED, NO_PATH, statusFlags(true), STATX_BASIC_STATS, into.bytes),
  read: (into: Parts | Uint8Array, lengths: number[] | number) => call("read", OPENED, into, lengths),
  /**
   * Fails with ECANCELED unless all entries fit in `length`, and with EACCES if the user may read the directory but not
   * search it.
   */
  readWholeDirectory(into: Parts, length: number): RowCall[] {
    const spare = new Uint8Array(MAX_ENTRY_BYTES);
    return [
      call("statx", OPENED, text("."), statusFlags(true), 0, spare),
      call("getdents64", OPENED, into, length),
      call("getdents64", OPENED, spare, spare.length),
      rowCall.requireResult(0),
    ];
  },
  /** Fails unless all of the content is written. */
  writeAll(contents: Uint8Array[]): RowCall[] {
    const lengths = contents.map(({ length }) => length);
    return [call("pwrite64", OPENED, contents, lengths, 0), rowCall.requireResult(lengths)];
  },
  setMode: (modes: number[]) => call("fchmod", OPENED, modes),
  /** A row whose time is undefined is left unchanged. */
  setModified(times: (Time | undefined)[]): RowCall {
    // The access time comes first.
    const memory = new BigInt64Array(4 * times.length).fill(UTIME_OMIT);
    times.forEach((time, row) => {
      if (!time) return;
      memory[4 * row + 2] = time.seconds;
      memory[4 * row + 3] = BigInt(time.nanos);
    });
    return call("utimensat", OPENED, 0, { memory, offsets: evenOffsets(times.length, 32) }, 0);
  },
  link: (paths: Parts) => call("LINK_OPEN_FILE", OPENED, AT_FDCWD, paths),
  /**
   * Stores `value` in the row's own byte of `marks`. If `marks` is in shared memory, the value survives a kill of this
   * process.
   */
  mark: (marks: Uint8Array, value: number) =>
    call("MARK", { memory: marks, offsets: evenOffsets(marks.length, 1) }, value),
  /** Fails with ECANCELED unless the previous call had this result. */
  requireResult: (results: number[] | number) => call("REQUIRE_RESULT", results),
  /**
   * Fails with ECANCELED unless the file's mode, inode, size, change time, modification time and device match
   * `earlier`.
   */
  requireStatus(earlier: Parts): RowCall[] {
    const now = new FileStatus();
    return [
      rowCall.status(now),
      ...COMPARED_RANGES.map(([from, to]) => call("REQUIRE_SAME", earlier, now.bytes, from, to)),
    ];
  },
};

/** Packs one path for each row into one buffer. */
export function packPaths(paths: ByteString[]): Parts {
  return { memory: text(paths.join("\0")), offsets: offsetsOf(paths.map(({ length }) => length + 1)) };
}

/** Allocates one buffer, with a part of the given length for each row. */
export function allocateParts(lengths: number[]): Parts {
  return {
    memory: Buffer.allocUnsafeSlow(lengths.reduce((sum, length) => sum + length, 0)),
    offsets: offsetsOf(lengths),
  };
}

function offsetsOf(lengths: number[]): Uint32Array {
  const offsets = new Uint32Array(lengths.length);
  for (let row = 1; row < lengths.length; row++)
    offsets[row] = (offsets[row - 1] as number) + (lengths[row - 1] as number);
  return offsets;
}

function evenOffsets(rows: number, bytesEach: number): Uint32Array {
  return new Uint32Array(rows).map((_, row) => row * bytesEach);
}

/** A buffer that receives one struct statx for each row of `makeCallsForEach`. */
export class FileStatuses implements Parts {
  readonly memory: Uint8Array;
  readonly offsets: Uint32Array;
  readonly #view: DataView;

  constructor(rows: number) {
    this.memory = new Uint8Array(rows * FileStatus.BYTES);
    this.#view = new DataView(this.memory.buffer);
    this.offsets = evenOffsets(rows, FileStatus.BYTES);
  }

  at(row: number): FileStatus {
    return new FileStatus(this.#view, row * FileStatus.BYTES);
  }

  /** Selects the statuses of some rows, as an argument for a smaller table that has only those rows. */
  only(rows: number[]): Parts {
    return { memory: this.memory, offsets: new Uint32Array(rows.map((row) => row * FileStatus.BYTES)) };
  }
}
