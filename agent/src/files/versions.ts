// A version stands for one content of a file. It is made of the file's identity, size and times, so it costs no read.
//
// Before Linux 6.13, and on some file systems since, times come from a clock that moves in ticks of up to 10 ms. Two
// writes of one size within a tick would then share a version. Two things prevent that:
//
// - A program's write sets both times to the tick. So the agent gives each file that it writes a time of modification
//   that lies a few nanoseconds after the tick, and any other write shows.
// - A version whose two times are the same is given out only once that tick is over.
import { closeSync, fstatSync, futimesSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { createMemoryFile, type FileStatus, type Time } from "@guestwire/linux";
import { Fault, quote } from "../fault.ts";
import { toText } from "./byte-strings.ts";
import type { Place } from "./place.ts";
import { unpackStatus, type Written } from "./progress.ts";

const MAX_OFFSET_NANOS = 999;
let lastOffsetNanos = 0;

/** `changed` is the time that no program can set back. */
export function versionOf({ identity, size, changed, modified }: FileStatus): string {
  return `${identity}-${size}-${changed.seconds}.${changed.nanos}-${modified.nanos}`;
}

/** Whether `status` is of the same file as `version`, and no shorter. */
export function mayHaveGrownFrom(version: string, { identity, size }: FileStatus): boolean {
  return version.startsWith(`${identity}-`) && size >= Number.parseInt(version.slice(identity.length + 1), 10);
}

/**
 * The version for a write's answer. Naming a file changes its version, so this is taken from `now`, a later status. If
 * another program has written in between, the result is one that the file does not have.
 */
export function versionAfter(written: Written, now: FileStatus | undefined): string {
  const status = unpackStatus(written.status);
  return now && !written.overtaken && hasSameContent(status, now) ? versionOf(now) : `${versionOf(status)}-overtaken`;
}

/** Whether nothing has written to the file between the two, though its name or its mode may have changed. */
export function hasSameContent(before: FileStatus, after: FileStatus): boolean {
  return (
    before.identity === after.identity && before.size === after.size && isSameTime(before.modified, after.modified)
  );
}

export function isSameTime(a: Time, b: Time): boolean {
  return a.seconds === b.seconds && a.nanos === b.nanos;
}

/** A time just after the kernel's stamp, which differs from those of the agent's other writes in that tick. */
export function distinctTime({ seconds, nanos }: Time): Time {
  lastOffsetNanos = (lastOffsetNanos % MAX_OFFSET_NANOS) + 1;
  const sum = nanos + lastOffsetNanos;
  return { seconds: seconds + BigInt(Math.floor(sum / 1e9)), nanos: sum % 1e9 };
}

/** Resolves once any further write is sure to change the version. */
export async function untilWritesShow(status: FileStatus): Promise<void> {
  if (isSameTime(status.modified, status.changed)) await untilTickIsOver(status);
}

/** Resolves once the kernel stamps files with a later time than that of this file's last change. */
export async function untilTickIsOver(status: FileStatus): Promise<void> {
  const changedNanos = status.changed.seconds * 1_000_000_000n + BigInt(status.changed.nanos);
  while (!status.isSettled(Date.now()) && stampNow() <= changedNanos) await setTimeout(1);
}

/** Node cannot read the kernel's coarse clock, so this has a file stamped. It is 0 if there is no descriptor to spare. */
function stampNow(): bigint {
  let fd: number | undefined;
  try {
    fd = createMemoryFile();
    // A newer kernel uses its exact clock for a file whose times have been looked at, and never an earlier time after that.
    fstatSync(fd);
    futimesSync(fd, 0, 0);
    return fstatSync(fd, { bigint: true }).ctimeNs;
  } catch {
    return 0n;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** `found` is undefined if there is no file. With no `version`, anything will do. */
export function requireVersion(place: Place, found: FileStatus | undefined, version: string | undefined): void {
  if (version && (!found || versionOf(found) !== version))
    throw otherVersion(place, found ? "changed" : "been removed");
}

export function otherVersion(place: Place, what = "changed"): Fault {
  const path = toText(place.path);
  const message = `cannot ${place.action} ${quote(path)}: it has ${what} since the version that was given; read it again`;
  return new Fault("INVALID_STATE", message, { field: "if_version", path });
}
