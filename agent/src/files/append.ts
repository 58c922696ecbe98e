// Appends a staged content to a file. The file is opened with O_APPEND, so what other programs append is not
// overwritten.
//
// The content is written in pieces. Each piece is one system call, whose result the worker thread stores in the shared
// memory. So after a kill, the next serving process knows how much is in the file, and appends the rest: see
// `resumeAppend`.
import { constants } from "node:fs";
import { AT_FDCWD, FileStatus, fileCall, makeCalls, READ_FLAGS } from "@guestwire/linux";
import type { CallTrace } from "./call-traces.ts";
import { readBytes } from "./content.ts";
import { requireRegular } from "./describe.ts";
import { withFileLock } from "./file-locks.ts";
import { NO_ROOM } from "./overwrite.ts";
import { FAILED, type Place } from "./place.ts";
import { type AppendStep, packStatus, type Written } from "./progress.ts";
import { statusAt } from "./verdict.ts";
import { otherVersion, requireVersion } from "./versions.ts";

/** The size of each write. Another program's append can land between two pieces, but never inside one. */
const PIECE_BYTES = 1024 * 1024;
/** A kill can interrupt a write only at a page or block boundary of the file. */
const SMALLEST_BLOCK_BYTES = 512;
/** Stored in a trace until the write has a result. Writing a piece never returns 0. */
const UNFINISHED = 0;
const APPEND_FLAGS =
  constants.O_WRONLY | constants.O_APPEND | constants.O_NOFOLLOW | constants.O_NONBLOCK | constants.O_NOCTTY;

interface Append {
  /** The file descriptor of the staged content. */
  content: number;
  size: number;
  sync: boolean;
  ifVersion?: string;
}

/** The caller must hold the file's lock. `dir` and `name` locate the file whose full path is `path`. */
export function append(
  place: Place,
  { dir, name, path }: { dir: number; name: string; path: string },
  { content, size, sync, ifVersion }: Append,
): Promise<Written> {
  return place.using(fileCall.open(dir, name, APPEND_FLAGS), async (fd) => {
    const found = new FileStatus();
    await place.must(fileCall.status(fd, "", true, found));
    requireRegular(place, found);
    requireVersion(place, found, ifVersion);
    const start = Number(found.size);
    const step: AppendStep = { kind: "append", path, identity: found.identity, start, size, done: 0, sync };
    // A conditional append reserves no disk space, because that changes the file's version. After a kill, the retry
    // with the original version would be refused.
    const room = ifVersion ? 0 : await place.attempt(fileCall.reserve(fd, start, size));
    if (NO_ROOM.includes(room)) throw await undo(place, fd, step, room);
    return writeRest(place, fd, content, step, found, Boolean(ifVersion));
  });
}

/**
 * Finishes an append during which a serving process died. `hidden` is the staged content. Resolves with undefined if
 * none of the content is in the file, and rejects if it cannot be known how much is.
 */
export async function resumeAppend(
  hidden: Place,
  step: AppendStep,
  trace: CallTrace | undefined,
): Promise<Written | undefined> {
  const place = hidden.at(step.path);
  const result = trace?.begun ? (trace.words.call[0] as number) : undefined;
  const inDoubt = result === UNFINISHED;
  let done = step.done + Math.max(0, result ?? 0);
  if (done === 0 && !inDoubt) return undefined;
  if (done === step.size && trace && trace.before.size >= step.start + step.size) return written(step, trace.before);
  const found = await statusAt(place, step.path);
  if (done === step.size && found?.identity !== step.identity && trace) return written(step, trace.before);
  if (found?.identity !== step.identity) throw new Error("the file has been replaced or removed since");

  const finish = async (fd: number, content: number): Promise<Written | undefined> => {
    if (step.undoing) {
      if (await takeBack(place, fd, step)) return undefined;
      throw new Error("a failed append could not be taken back");
    }
    if (found.size < step.start + done) throw new Error("the file has been cut short since");
    if (inDoubt) done += await bytesOfPiece(place, content, step, Number(trace?.before.size), Number(found.size));
    return done === 0 ? undefined : writeRest(place, fd, content, { ...step, done }, found, false);
  };
  if (done === step.size) return written(step, found);
  return withFileLock(found, () =>
    hidden.using(fileCall.open(AT_FDCWD, hidden.path, READ_FLAGS | constants.O_NOFOLLOW), (content) =>
      place.using(fileCall.open(AT_FDCWD, step.path, APPEND_FLAGS), (fd) => finish(fd, content)),
    ),
  );
}

/**
 * Writes the remaining pieces. If `mustBeUnchanged` is true, the first piece is written only if the file still has the
 * status `last`.
 */
async function writeRest(
  place: Place,
  fd: number,
  content: number,
  from: AppendStep,
  last: FileStatus,
  mustBeUnchanged: boolean,
): Promise<Written> {
  let [step, status] = [from, last];
  const room = Buffer.allocUnsafe(Math.min(PIECE_BYTES, step.size));
  // The memory is charged without asking the budget, because a refusal at this point would make the caller send the
  // append again.
  place.budget.add(room.length);
  try {
    while (step.done < step.size) {
      const wanted = room.subarray(0, step.size - step.done);
      const piece = await readBytes(place, content, wanted, step.done).catch(() => undefined);
      const expected = mustBeUnchanged && step.done === 0 ? status : undefined;
      status = new FileStatus();
      const length = piece?.length ? await writePiece(place, fd, piece, step, status, expected) : FAILED.EIO;
      if (expected && length === FAILED.ECANCELED) throw otherVersion(place);
      if (length <= 0) throw await undo(place, fd, step, length || FAILED.EIO);
      step = { ...step, done: step.done + length };
    }
  } finally {
    place.budget.add(-room.length);
  }
  const synced = step.sync ? await place.attempt(fileCall.sync(fd)) : 0;
  if (synced < 0) throw await undo(place, fd, step, synced);
  return written(step, status);
}

/**
 * Writes one piece, and resolves with write(2)'s result. The trace holds the file's status from before the write, which
 * is overwritten with the status after it once the result has been stored.
 */
async function writePiece(
  place: Place,
  fd: number,
  piece: Uint8Array,
  step: AppendStep,
  after: FileStatus,
  expected: FileStatus | undefined,
): Promise<number> {
  const trace = place.progress?.beginStep(step);
  const { before = new FileStatus(), words = { look: new Int32Array(1), call: new Int32Array(1) } } = trace ?? {};
  words.call[0] = UNFINISHED;
  const calls = [
    fileCall.status(fd, "", true, before),
    ...(expected ? fileCall.requireSameStatus(expected, before) : []),
    fileCall.keepResult(words.look),
    fileCall.write(fd, piece, 0),
    fileCall.keepResult(words.call),
  ];
  const results = await makeCalls([...calls, fileCall.status(fd, "", true, before)], place.credentials, "stop");
  const result = results.slice(0, calls.length).at(-1) ?? 0;
  words.call[0] = result;
  after.bytes.set(before.bytes);
  return result;
}

/** Rolls back a failed append, and returns the error to report. */
async function undo(place: Place, fd: number, step: AppendStep, failure: number): Promise<Error> {
  place.progress?.reach({ ...step, undoing: true });
  const fault = place.fault(failure);
  if (await takeBack(place, fd, step)) place.progress?.reach(undefined);
  else fault.message += `; the first ${step.done} bytes were added, and could not be taken back`;
  return fault;
}

/**
 * Truncates the file to its size before the append, which also frees the reserved space. It truncates nothing if
 * another program has appended too. Resolves with whether none of this append's bytes remain.
 */
async function takeBack(place: Place, fd: number, { start, done }: AppendStep): Promise<boolean> {
  const [seen, now] = [new FileStatus(), new FileStatus()];
  if ((await place.attempt(fileCall.status(fd, "", true, seen))) < 0) return done === 0;
  if (Number(seen.size) !== start + done) return done === 0 || Number(seen.size) === start;
  const unchanged = [fileCall.status(fd, "", true, now), ...fileCall.requireSameStatus(seen, now)];
  return (await place.attempt(...unchanged, fileCall.setSize(fd, start))) === 0 || done === 0;
}

/**
 * Works out how much of the piece that was being written at the kill reached the file. `sizeBefore` is the file's size
 * just before that write.
 */
async function bytesOfPiece(
  place: Place,
  content: number,
  step: AppendStep,
  sizeBefore: number,
  sizeNow: number,
): Promise<number> {
  if (sizeNow === sizeBefore) return 0;
  const pieceBytes = Math.min(PIECE_BYTES, step.size - step.done);
  const length = Math.min(pieceBytes, sizeNow - sizeBefore);
  const isPossible = length === pieceBytes || (length > 0 && sizeNow % SMALLEST_BLOCK_BYTES === 0);
  const isOurs = async (fd: number): Promise<boolean> => {
    const added = await readBytes(place, fd, Buffer.allocUnsafe(length), sizeBefore);
    return added.equals(await readBytes(place, content, Buffer.allocUnsafe(length), step.done));
  };
  if (isPossible && (await place.using(fileCall.open(AT_FDCWD, step.path, READ_FLAGS), isOurs))) return length;
  throw new Error("another program has written to the file too");
}

function written({ path, start, size, sync }: AppendStep, status: FileStatus): Written {
  return { path, status: packStatus(status), sync, overtaken: Number(status.size) !== start + size };
}
