// A version identifies one content of a file. It is built from the file's identity, size and times, so computing it
// reads no data.
//
// Before Linux 6.13, and on some file systems since, file times come from a clock that advances in ticks of up to 10
// ms. Two writes of the same size within one tick would then have the same version. Two measures prevent that:
//
// - A program's write sets both the modification time and the change time to the tick. The agent gives each file that
//   it writes a modification time a few nanoseconds after the tick, so any later write changes the version.
// - If a file's two times are equal, its version is handed out only after that tick is over.
import { closeSync, fstatSync, futimesSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { createMemoryFile, type FileStatus, type Time } from "@guestwire/linux";
import { Fault, quote } from "../fault.ts";
import { toText } from "./byte-strings.ts";
import type { PathAccess } from "./path-access.ts";
import { unpackStatus, type Written } from "./progress.ts";

const MAX_OFFSET_NANOS = 999;
let lastOffsetNanos = 0;

/** The version includes the change time, which no program can set back. */
export function versionOf({ identity, size, changed, modified }: FileStatus): string {
  return `${identity}-${size}-${changed.seconds}.${changed.nanos}-${modified.nanos}`;
}

/** Whether `status` is of the same file as `version`, and no shorter. */
export function mayHaveGrownFrom(version: string, { identity, size }: FileStatus): boolean {
  return version.startsWith(`${identity}-`) && size >= Number.parseInt(version.slice(identity.length + 1), 10);
}

/**
 * The version to report for a write. Linking or renaming a file changes its version, so it is taken from `now`, a
 * status read afterwards. If another program has written in between, the result is a version that the file never has,
 * so that a conditional write with it fails.
 */
export function versionAfter(written: Written, now: FileStatus | undefined): string {
  const status = unpackStatus(written.status);
  return now && !written.overtaken && hasSameContent(status, now) ? versionOf(now) : `${versionOf(status)}-overtaken`;
}

/** Whether the file was not written between the two statuses, although its name or its mode may have changed. */
export function hasSameContent(before: FileStatus, after: FileStatus): boolean {
  return (
    before.identity === after.identity && before.size === after.size && isSameTime(before.modified, after.modified)
  );
}

export function isSameTime(a: Time, b: Time): boolean {
  return a.seconds === b.seconds && a.nanos === b.nanos;
}

/**
 * Returns a time just after the kernel's stamp, which differs from the times of the agent's other writes in that tick.
 */
export function distinctTime({ seconds, nanos }: Time): Time {
  lastOffsetNanos = (lastOffsetNanos % MAX_OFFSET_NANOS) + 1;
  const sum = nanos + lastOffsetNanos;
  return { seconds: seconds + BigInt(Math.floor(sum / 1e9)), nanos: sum % 1e9 };
}

/** Resolves once the kernel's clock has moved on far enough that any further write will change the file's version. */
export async function untilWritesShow(status: FileStatus): Promise<void> {
  if (isSameTime(status.modified, status.changed)) await untilTickIsOver(status);
}

/** Resolves once the kernel would stamp a file with a later time than this file's ctime. */
export async function untilTickIsOver(status: FileStatus): Promise<void> {
  const changedNanos = status.changed.seconds * 1_000_000_000n + BigInt(status.changed.nanos);
  while (!status.isSettled(Date.now()) && stampNow() <= changedNanos) await setTimeout(1);
}

/**
 * Returns the time that the kernel would stamp on a file now, or 0 if no descriptor is free. Node cannot read the
 * kernel's coarse clock, so this has a scratch file stamped.
 */
function stampNow(): bigint {
  let fd: number | undefined;
  try {
    fd = createMemoryFile();
    // A newer kernel uses its fine clock for a file whose times have been read, and never stamps an earlier time after
    // that.
    fstatSync(fd);
    futimesSync(fd, 0, 0);
    return fstatSync(fd, { bigint: true }).ctimeNs;
  } catch {
    return 0n;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/**
 * Throws unless the file has this version. `found` is undefined if there is no file. If `version` is empty, there is no
 * condition.
 */
export function requireVersion(access: PathAccess, found: FileStatus | undefined, version: string | undefined): void {
  if (version && (!found || versionOf(found) !== version))
    throw versionMismatch(access, found ? "changed" : "been removed");
}

export function versionMismatch(access: PathAccess, what = "changed"): Fault {
  const path = toText(access.path);
  const message = `cannot ${access.action} ${quote(path)}: it has ${what} since the version that was given; read it again`;
  return new Fault("INVALID_STATE", message, { field: "if_version", path });
}
