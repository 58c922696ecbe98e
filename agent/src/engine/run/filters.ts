// Finds the processes that may be working through what a program wrote: those whose input is a pipe.
import { closeSync, constants, lstatSync, openSync, readFileSync, readlinkSync } from "node:fs";
import { open, stat } from "node:fs/promises";
import { setTimeout } from "node:timers/promises";
import { pipeState } from "@guestwire/linux";
import type { ProcessStat } from "../../os/proc.ts";

/** Filters are among a program's first children, and a tree can have thousands. */
const MAX_PROCESSES = 64;
/** A process's input may lie on a mount that does not answer. */
const MAX_LOOK_MS = 2000;
const OPEN_FLAGS = constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOCTTY;
const SHELL = /\/((ba|da|a|k|z)?sh|busybox)$/;
const SIGINT_BIT = 0b010;
const SIGQUIT_BIT = 0b100;
const SIGCHLD_BIT = 1 << 16;

export interface Filter {
  pid: number;
  parent: number;
  /** Names the pipe on its input, as /proc does. Processes that share a pipe have the same name here. */
  pipe: string;
  /** It is a FIFO, whose `hasWriter` can be trusted only once it is empty. */
  named: boolean;
  group: number;
  /** It looks like a job that a shell started with `&`. */
  background: boolean;
  unreadBytes: number;
  hasWriter: boolean;
  /** It is running, or waiting for a disk. */
  busy: boolean;
}

export async function findFilters(members: readonly ProcessStat[]): Promise<Filter[]> {
  // The program has exited, so a session whose leader still lives is a daemon's.
  const living = new Set(members.flatMap(({ pid, dead }) => (dead ? [] : [pid])));
  const candidates = members.filter(({ session }) => !living.has(session)).sort((a, b) => a.startTime - b.startTime);
  const looks = candidates.slice(0, MAX_PROCESSES).flatMap((member) =>
    // The process may end at any step.
    inputsOf(member).map((fd) => lookAt(member, fd).catch(() => undefined)),
  );
  const found = (await Promise.all(looks)).filter((filter) => filter !== undefined);
  inheritBackground(found);
  return found;
}

/**
 * In `producer | while read line; do command; done &`, bash ignores SIGINT in the loop's subshell but not in the commands
 * that the loop runs. They belong to the background job all the same, as does any process that shares its input with a
 * parent in the background.
 */
function inheritBackground(found: Filter[]): void {
  const inBackground = new Set(found.filter(({ background }) => background));
  // The loop also visits what it adds to the set, and so reaches every generation.
  for (const { pid, pipe } of inBackground)
    for (const child of found) if (child.parent === pid && child.pipe === pipe) inBackground.add(child);
  for (const filter of inBackground) filter.background = true;
}

/** While a shell runs `read x <<< "$line"` or the like, its real input waits at descriptor 10 or 11. */
function inputsOf({ pid }: ProcessStat): number[] {
  try {
    if (!SHELL.test(readlinkSync(`/proc/${pid}/exe`))) return [0];
    // The link's mode shows how the descriptor was opened.
    const isReadEnd = (fd: number): boolean =>
      ((lstatSync(`/proc/${pid}/fd/${fd}`, { throwIfNoEntry: false })?.mode ?? 0) & 0o600) === 0o400;
    return [0, ...[10, 11].filter(isReadEnd)];
  } catch {
    return [0];
  }
}

/** Only a named input is asked about with a time limit. If a slow guest could miss it, a filter would seem to be gone. */
async function lookAt({ pid, parent, group }: ProcessStat, fd: number): Promise<Filter | undefined> {
  const input = `/proc/${pid}/fd/${fd}`;
  const pipe = readlinkSync(input);
  const named = pipe.startsWith("/");
  if (!named && !pipe.startsWith("pipe:")) return undefined;
  const status = readFileSync(`/proc/${pid}/status`, "latin1");
  // In `producer | consumer &` the input is not the program's. With a named pipe, `&` is how POSIX sh starts a filter.
  const background = !named && startedWithAmpersand(status);
  const state = named
    ? await Promise.race([namedPipeState(input), setTimeout(MAX_LOOK_MS, undefined, { ref: false })])
    : anonymousPipeState(input);
  return state && { pid, parent, pipe, named, group, background, ...state, busy: /^State:\s+[RD]/m.test(status) };
}

function anonymousPipeState(path: string): ReturnType<typeof pipeState> {
  const fd = openSync(path, OPEN_FLAGS);
  try {
    return pipeState(fd);
  } finally {
    closeSync(fd);
  }
}

async function namedPipeState(path: string): Promise<ReturnType<typeof pipeState> | undefined> {
  if (!(await stat(path)).isFIFO()) return undefined;
  const file = await open(path, OPEN_FLAGS);
  try {
    return pipeState(file.fd);
  } finally {
    await file.close();
  }
}

/** A shell starts a background job with SIGINT and SIGQUIT ignored. Some runtimes then catch SIGQUIT. */
function startedWithAmpersand(status: string): boolean {
  const lowSignals = (field: string): number =>
    Number.parseInt(new RegExp(`^${field}:.*(.{5})$`, "m").exec(status)?.[1] ?? "0", 16);
  // The C library's system(), which awk uses, ignores both while it waits. It blocks SIGCHLD, which a shell catches.
  if (lowSignals("SigBlk") & ~lowSignals("SigCgt") & SIGCHLD_BIT) return false;
  const ignored = lowSignals("SigIgn");
  return (ignored & SIGINT_BIT) !== 0 && ((ignored | lowSignals("SigCgt")) & SIGQUIT_BIT) !== 0;
}
