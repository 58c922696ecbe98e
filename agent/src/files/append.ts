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
import { NO_SPACE_ERRORS } from "./overwrite.ts";
import { FAILED, type PathAccess } from "./path-access.ts";
import { type AppendStep, packStatus, type Written } from "./progress.ts";
import { statusAt } from "./verdict.ts";
import { requireVersion, versionMismatch } from "./versions.ts";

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
  access: PathAccess,
  { dir, name, path }: { dir: number; name: string; path: string },
  { content, size, sync, ifVersion }: Append,
): Promise<Written> {
  return access.withOpen(fileCall.open(dir, name, APPEND_FLAGS), async (fd) => {
    const found = new FileStatus();
    await access.must(fileCall.status(fd, "", true, found));
    requireRegular(access, found);
    requireVersion(access, found, ifVersion);
    const start = Number(found.size);
    const step: AppendStep = { kind: "append", path, identity: found.identity, start, size, done: 0, sync };
    // A conditional append reserves no disk space, because that changes the file's version. After a kill, the retry
    // with the original version would be refused.
    const reserved = ifVersion ? 0 : await access.attempt(fileCall.reserve(fd, start, size));
    if (NO_SPACE_ERRORS.includes(reserved)) throw await undo(access, fd, step, reserved);
    return writeRest(access, fd, content, step, found, Boolean(ifVersion));
  });
}

/**
 * Finishes an append during which a serving process died. `hidden` is the staged content. Resolves with undefined if
 * none of the content is in the file, and rejects if it cannot be known how much is.
 */
export async function resumeAppend(
  hidden: PathAccess,
  step: AppendStep,
  trace: CallTrace | undefined,
): Promise<Written | undefined> {
  const access = hidden.at(step.path);
  const result = trace?.begun ? (trace.words.call[0] as number) : undefined;
  const inDoubt = result === UNFINISHED;
  let done = step.done + Math.max(0, result ?? 0);
  if (done === 0 && !inDoubt) return undefined;
  if (done === step.size && trace && trace.before.size >= step.start + step.size) return written(step, trace.before);
  const found = await statusAt(access, step.path);
  if (done === step.size && found?.identity !== step.identity && trace) return written(step, trace.before);
  if (found?.identity !== step.identity) throw new Error("the file has been replaced or removed since");

  const finish = async (fd: number, content: number): Promise<Written | undefined> => {
    if (step.undoing) {
      if (await rollBack(access, fd, step)) return undefined;
      throw new Error("a failed append could not be taken back");
    }
    if (found.size < step.start + done) throw new Error("the file has been cut short since");
    if (inDoubt) done += await bytesOfPiece(access, content, step, Number(trace?.before.size), Number(found.size));
    return done === 0 ? undefined : writeRest(access, fd, content, { ...step, done }, found, false);
  };
  if (done === step.size) return written(step, found);
  return withFileLock(found, () =>
    hidden.withOpen(fileCall.open(AT_FDCWD, hidden.path, READ_FLAGS | constants.O_NOFOLLOW), (content) =>
      access.withOpen(fileCall.open(AT_FDCWD, step.path, APPEND_FLAGS), (fd) => finish(fd, content)),
    ),
  );
}

/**
 * Writes the remaining pieces. If `mustBeUnchanged` is true, the first piece is written only if the file still has the
 * status `last`.
 */
async function writeRest(
  access: PathAccess,
  fd: number,
  content: number,
  from: AppendStep,
  last: FileStatus,
  mustBeUnchanged: boolean,
): Promise<Written> {
  let [step, status] = [from, last];
  const buffer = Buffer.allocUnsafe(Math.min(PIECE_BYTES, step.size));
  // The memory is charged without asking the budget, because a refusal at this point would make the caller send the
  // append again.
  access.budget.add(buffer.length);
  try {
    while (step.done < step.size) {
      const wanted = buffer.subarray(0, step.size - step.done);
      const piece = await readBytes(access, content, wanted, step.done).catch(() => undefined);
      const expected = mustBeUnchanged && step.done === 0 ? status : undefined;
      status = new FileStatus();
      const length = piece?.length ? await writePiece(access, fd, piece, step, status, expected) : FAILED.EIO;
      if (expected && length === FAILED.ECANCELED) throw versionMismatch(access);
      if (length <= 0) throw await undo(access, fd, step, length || FAILED.EIO);
      step = { ...step, done: step.done + length };
    }
  } finally {
    access.budget.add(-buffer.length);
  }
  const synced = step.sync ? await access.attempt(fileCall.sync(fd)) : 0;
  if (synced < 0) throw await undo(access, fd, step, synced);
  return written(step, status);
}

/**
 * Writes one piece, and resolves with write(2)'s result. The trace holds the file's status from before the write, which
 * is overwritten with the status after it once the result has been stored.
 */
async function writePiece(
  access: PathAccess,
  fd: number,
  piece: Uint8Array,
  step: AppendStep,
  after: FileStatus,
  expected: FileStatus | undefined,
): Promise<number> {
  const trace = access.progress?.beginStep(step);
  const { before = new FileStatus(), words = { stat: new Int32Array(1), call: new Int32Array(1) } } = trace ?? {};
  words.call[0] = UNFINISHED;
  const calls = [
    fileCall.status(fd, "", true, before),
    ...(expected ? fileCall.requireSameStatus(expected, before) : []),
    fileCall.keepResult(words.stat),
    fileCall.write(fd, piece, 0),
    fileCall.keepResult(words.call),
  ];
  const results = await makeCalls([...calls, fileCall.status(fd, "", true, before)], access.credentials, "stop");
  const result = results.slice(0, calls.length).at(-1) ?? 0;
  words.call[0] = result;
  after.bytes.set(before.bytes);
  return result;
}

/** Rolls back a failed append, and returns the error to report. */
async function undo(access: PathAccess, fd: number, step: AppendStep, failure: number): Promise<Error> {
  access.progress?.reach({ ...step, undoing: true });
  const fault = access.fault(failure);
  if (await rollBack(access, fd, step)) access.progress?.reach(undefined);
  else fault.message += `; the first ${step.done} bytes were added, and could not be taken back`;
  return fault;
}

/**
 * Truncates the file to its size before the append, which also frees the reserved space. It truncates nothing if
 * another program has appended too. Resolves with whether none of this append's bytes remain.
 */
async function rollBack(access: PathAccess, fd: number, { start, done }: AppendStep): Promise<boolean> {
  const [seen, now] = [new FileStatus(), new FileStatus()];
  if ((await access.attempt(fileCall.status(fd, "", true, seen))) < 0) return done === 0;
  if (Number(seen.size) !== start + done) return done === 0 || Number(seen.size) === start;
  const unchanged = [fileCall.status(fd, "", true, now), ...fileCall.requireSameStatus(seen, now)];
  return (await access.attempt(...unchanged, fileCall.setSize(fd, start))) === 0 || done === 0;
}

/**
 * Works out how much of the piece that was being written at the kill reached the file. `sizeBefore` is the file's size
 * just before that write.
 */
async function bytesOfPiece(
  access: PathAccess,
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
    const added = await readBytes(access, fd, Buffer.allocUnsafe(length), sizeBefore);
    return added.equals(await readBytes(access, content, Buffer.allocUnsafe(length), step.done));
  };
  if (isPossible && (await access.withOpen(fileCall.open(AT_FDCWD, step.path, READ_FLAGS), isOurs))) return length;
  throw new Error("another program has written to the file too");
}

function written({ path, start, size, sync }: AppendStep, status: FileStatus): Written {
  return { path, status: packStatus(status), sync, overtaken: Number(status.size) !== start + size };
}
