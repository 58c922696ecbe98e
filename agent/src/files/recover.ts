// Recovers the file changes that were running when an earlier serving process, or an earlier agent, was killed.
//
// A change that had passed its commit point (see progress.ts) is finished, and its result is stored for the caller's
// retry. A change that had not is cleaned up, so that the retry makes it from the start. If neither can be established,
// the retry gets INTERRUPTED.
//
// This process may be killed too. So it stores each conclusion before it touches the files from which it drew that
// conclusion.
import { constants } from "node:fs";
import { AT_FDCWD, type ByteString, FileStatus, fileCall, O_PATH, toMs } from "@guestwire/linux";
import { Fault, messageOf, quote } from "../fault.ts";
import { log } from "../log.ts";
import type { Budget } from "../memory/budget.ts";
import { resumeAppend } from "./append.ts";
import { toText } from "./byte-strings.ts";
import type { CallTrace } from "./call-traces.ts";
import { isTemporaryName, remove, undoUmask } from "./change.ts";
import type { Answer, ChangeResults } from "./change-results.ts";
import { describe } from "./describe.ts";
import { withFileLock } from "./file-locks.ts";
import { removeSource } from "./move.ts";
import type { Note, Notes } from "./notes.ts";
import { overwrite } from "./overwrite.ts";
import { PathAccess, subjectOf } from "./path-access.ts";
import {
  type Moved,
  type NewFilesStep,
  type Progress,
  packStatus,
  type Step,
  type TracedStep,
  unpackStatus,
  type Written,
} from "./progress.ts";
import { unpackTime } from "./stored-time.ts";
import { statusAt, verdictOn, verdictsOnNewFiles } from "./verdict.ts";
import { versionAfter, versionOf } from "./versions.ts";

/**
 * If a file changed more than this long after its copy was last known to be running, another program has written to it.
 */
const LATER_CHANGE_MS = 3000;
const READ = constants.O_RDONLY | constants.O_NONBLOCK;

type Ending = Extract<Step, { kind: "made" | "unknown" }> | undefined;

/** Recovers from the notes in the state directory, except those named in `except`. It never rejects. */
export function recoverNotes(notes: Notes, budget: Budget, except: string[] = []): Promise<void> {
  return notes.takeEach(except, async (note, lastActiveMs) => {
    const hidden = new PathAccess("clear up", note.hidden, note.credentials, budget);
    if (!isTemporaryName(hidden.name)) throw new Error("it names no hidden file of an agent's");
    try {
      if (note.into) await finishCopy(hidden, note.into, lastActiveMs);
    } finally {
      await remove(hidden, true, true);
    }
  });
}

/** Recovers one change from its record in the shared memory. It never rejects. */
export async function recoverChange(progress: Progress, changeResults: ChangeResults, budget: Budget): Promise<void> {
  const { stored } = progress;
  const access = new PathAccess("finish the change of", "/", stored.credentials, budget, progress);
  const warn = (error: unknown): void =>
    log("warn", "file-change-not-finished", { change: stored.subject, error: messageOf(error) });
  if (stored.step?.kind === "new-files") return recoverNewFiles(access, progress, stored.step, changeResults);
  // The kill may have come between storing the result and deleting this record.
  const answered = stored.id !== "" && changeResults.has(stored.id);
  const ending = answered
    ? undefined
    : await endingOf(access, progress).catch((error): Ending => {
        warn(error);
        return { kind: "unknown" };
      });
  progress.reach(ending);
  if (stored.note) await remove(access.at(stored.note.hidden).untraced, true, true).catch(warn);
  if (ending) {
    const answer = ending.kind === "made" ? finish(access, ending, stored.subject) : Promise.reject(unknown(stored.id));
    await (stored.id === "" ? answer : changeResults.record(stored, answer)).catch(warn);
  }
  progress.end();
}

async function recoverNewFiles(
  access: PathAccess,
  progress: Progress,
  step: NewFilesStep,
  changeResults: ChangeResults,
): Promise<void> {
  const verdicts = await verdictsOnNewFiles(access, step, progress.trace as CallTrace);
  for (const [row, id] of step.ids.entries()) {
    if (id === "" || verdicts[row] === "not taken" || changeResults.has(id)) continue;
    const subject = subjectOf("write", step.paths[row] as ByteString);
    if (verdicts[row] === "taken") changeResults.expectWrite(id, subject)?.();
    else await changeResults.record({ id, subject }, Promise.reject(unknown(id))).catch(() => {});
  }
  progress.end();
}

async function endingOf(access: PathAccess, progress: Progress): Promise<Ending> {
  const { step, note, activeAt = 0 } = progress.stored;
  if (!step || step.kind === "made" || step.kind === "unknown") return step;
  if (step.kind === "copy") {
    if (!note?.into) return { kind: "unknown" };
    const status = await finishCopy(access.at(note.hidden), note.into, activeAt, () => progress.note(note));
    const written = { path: note.into.path, status: packStatus(status), sync: false, replaced: step.replaced };
    return { kind: "made", written };
  }
  if (step.kind === "append") {
    const written = await resumeAppend(access.at(note?.hidden ?? ""), step, progress.trace);
    return written && { kind: "made", written };
  }
  if (step.kind === "new-files" || !progress.trace) return { kind: "unknown" };
  const verdict = await verdictOn(access, step, progress.trace);
  if (verdict === "unknown") return { kind: "unknown" };
  if (step.kind === "remove" && verdict === "not taken" && step.moved) return { kind: "made", moved: step.moved };
  if (verdict === "not taken") return undefined;
  await setLastAttributes(access.at(step.path), step);
  if (step.kind === "link") return { kind: "made", written: step.written };
  return step.kind === "rename" ? { kind: "made", written: step.written, moved: step.moved } : { kind: "made" };
}

/** Redoes the system call that follows the commit point: setting a new directory's mode, or a new link's time. */
async function setLastAttributes(access: PathAccess, step: TracedStep): Promise<void> {
  if (step.kind !== "make-directory" && step.kind !== "make-symlink") return;
  const status = await statusAt(access, access.path);
  if (step.kind === "make-directory") {
    // A umask only removes permissions. So if the directory has more than were requested, a program has changed it
    // since, and it is left alone.
    const untouched = status?.format === constants.S_IFDIR && (status.mode & ~step.mode & 0o777) === 0;
    if (untouched) await undoUmask(access, status, step.mode);
    return;
  }
  const modifiedAt = unpackTime(step.modifiedAt);
  if (modifiedAt && status?.format === constants.S_IFLNK)
    await access.must(fileCall.setModified(AT_FDCWD, access.path, false, modifiedAt));
}

async function finish(
  access: PathAccess,
  { written, moved }: Extract<Step, { kind: "made" }>,
  subject = "",
): Promise<Answer> {
  if (moved) await finishMove(access.at(moved.path), moved);
  if (!written) return {};
  if (written.sync) await sync(access.at(written.path), written);
  const version = versionAfter(written, await statusAt(access, written.path).catch(() => undefined));
  // The name comes from `subject`, which ends in the path that the caller gave. That path may be a link to the written
  // file, whose own name differs.
  return { file: describe(access.at(subject).name, unpackStatus(written.status)), version, replaced: written.replaced };
}

async function finishMove(source: PathAccess, moved: Moved): Promise<void> {
  const status = await statusAt(source, source.path);
  if (status?.identity !== moved.identity) return;
  if (moved.version === undefined || moved.version === versionOf(status)) return removeSource(source, moved);
  const path = toText(source.path);
  const message = `${quote(path)} was copied to ${quote(toText(moved.to))}, but changed before it could be removed, and is left`;
  throw new Fault("INTERRUPTED", message, { path });
}

async function sync(file: PathAccess, written: Written): Promise<void> {
  const isThere = (await statusAt(file, file.path))?.identity === unpackStatus(written.status).identity;
  for (const each of isThere ? [file, file.parent] : [file.parent])
    await each.withOpen(fileCall.open(AT_FDCWD, each.path, READ), (fd) => each.must(fileCall.sync(fd)));
}

/**
 * Redoes an interrupted in-place copy, and resolves with the file's new status. `onBegin` is called once it is known
 * that no other program has changed the file.
 */
async function finishCopy(
  hidden: PathAccess,
  into: NonNullable<Note["into"]>,
  lastActiveMs: number,
  onBegin?: () => void,
): Promise<FileStatus> {
  const access = hidden.at(into.path);
  const openContent = fileCall.open(AT_FDCWD, hidden.path, READ | constants.O_NOFOLLOW);
  const openParent = fileCall.open(AT_FDCWD, access.parent.path, O_PATH | constants.O_DIRECTORY);
  return hidden.withOpen(openContent, (fd) =>
    access.withOpen(openParent, async (dir) => {
      const [content, status] = [new FileStatus(), new FileStatus()];
      await access.must(fileCall.status(fd, "", true, content), fileCall.status(dir, access.name, false, status));
      if (status.identity !== into.identity || wasChangedByOthers(status, lastActiveMs))
        throw new Error(`${toText(into.path)} has been changed since, and is left as it is`);
      onBegin?.();
      const { mode, modifiedAt, sync = false } = into;
      // The first attempt already checked whether the user may set the time, so a refusal is ignored now as it was
      // then.
      const options = { mode, modifiedAt: unpackTime(modifiedAt), sync, force: true, timeIsOptional: true };
      const target = { dir, name: access.name, status };
      return withFileLock(status, () => overwrite(access, target, { fd, size: Number(content.size) }, options));
    }),
  );
}

function wasChangedByOthers({ changed, modified }: FileStatus, lastActiveMs: number): boolean {
  // The process that was copying had ended before this one started, so a later write cannot be part of the copy.
  const beganAt = Date.now() + 1 - process.uptime() * 1000;
  return toMs(changed) > lastActiveMs + LATER_CHANGE_MS || Math.min(toMs(changed), toMs(modified)) > beganAt;
}

function unknown(id: string): Fault {
  return new Fault(
    "INTERRUPTED",
    `the agent's serving process was replaced during the change ${quote(id)}, which may have been made: look at the files`,
  );
}
