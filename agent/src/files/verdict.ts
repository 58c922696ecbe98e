// Decides whether a change's commit point was taken, after the serving process that began it has died.
//
// Nearly always, the step's trace holds the system call's result. It does not if the kill came during the call. The
// kernel then usually completes the call, but only the files themselves can show that, and a program may have changed
// them since. The verdict is then "unknown".
import { constants } from "node:fs";
import { AT_FDCWD, type ByteString, FileStatus, fileCall, LINK_MARK } from "@guestwire/linux";
import type { CallTrace } from "./call-traces.ts";
import { FAILED, type PathAccess } from "./path-access.ts";
import { type NewFilesStep, type TracedStep, unpackStatus } from "./progress.ts";
import { unpackTime } from "./stored-time.ts";
import { hasSameContent, isSameTime, versionOf } from "./versions.ts";

export type Verdict = "taken" | "not taken" | "unknown";

export async function verdictOn(access: PathAccess, step: TracedStep, trace: CallTrace): Promise<Verdict> {
  if (trace.result !== undefined) return trace.result === 0 ? "taken" : "not taken";
  const creates = step.kind === "link" || step.kind === "make-directory" || step.kind === "make-symlink";
  // A call that creates a file must have failed if something was at its path, and any other call must have failed if
  // nothing was.
  if (!trace.begun || trace.found === creates) return "not taken";
  const { before } = trace;
  const now = await statusAt(access, step.path, step.kind === "set-attributes");
  const takenIf = (shown: boolean): Verdict => (shown ? "taken" : "unknown");
  switch (step.kind) {
    case "link":
      return takenIf(isLinked(unpackStatus(step.written.status), now));
    case "make-directory":
      return takenIf(now?.format === constants.S_IFDIR);
    case "make-symlink":
      return takenIf(now?.format === constants.S_IFLNK);
    case "rename":
      if (now && versionOf(now) === versionOf(before)) return "not taken";
      return takenIf((await statusAt(access, step.to))?.identity === before.identity);
    case "remove":
      if (now?.identity !== before.identity) return "taken";
      return versionOf(now) === versionOf(before) ? "not taken" : "unknown";
    case "set-attributes": {
      if (now?.identity !== before.identity) return "unknown";
      const modifiedAt = unpackTime(step.modifiedAt);
      const hasTime = !modifiedAt || isSameTime(now.modified, modifiedAt);
      if (hasTime && now.mode === (step.mode ?? now.mode)) return "taken";
      // The time is set before the mode. If only the time was set, it is safe to redo the whole step.
      const halfway = modifiedAt && hasTime && now.mode === before.mode;
      return halfway || versionOf(now) === versionOf(before) ? "not taken" : "unknown";
    }
  }
}

/**
 * The worker thread marks each file just before and just after it links it, so only the last marked file can be in
 * doubt.
 */
export async function verdictsOnNewFiles(
  access: PathAccess,
  { paths }: NewFilesStep,
  trace: CallTrace,
): Promise<Verdict[]> {
  const { marks, before } = trace;
  const last = marks.findLastIndex((mark) => mark !== LINK_MARK.none);
  if (marks[last] === LINK_MARK.linking) {
    const now = await statusAt(access, paths[last] as ByteString).catch(() => undefined);
    if (isLinked(before, now)) marks[last] = LINK_MARK.linked;
  }
  // An earlier file that is still marked as linking is one whose link failed.
  return paths.map((_, row) => (marks[row] === LINK_MARK.linked ? "taken" : row === last ? "unknown" : "not taken"));
}

/**
 * Whether `now` is the staged file. The inode number is not enough, because a file that was never linked has been
 * freed, and a new file may reuse its number.
 */
function isLinked(staged: FileStatus, now: FileStatus | undefined): boolean {
  return now !== undefined && hasSameContent(staged, now);
}

/** Returns the file's status, or undefined if nothing is at the path. */
export async function statusAt(access: PathAccess, path: ByteString, follow = false): Promise<FileStatus | undefined> {
  const status = new FileStatus();
  const result = await access.attempt(fileCall.status(AT_FDCWD, path, follow, status));
  if (result === FAILED.ENOENT || result === FAILED.ENOTDIR) return undefined;
  access.at(path).check(result);
  return status;
}
