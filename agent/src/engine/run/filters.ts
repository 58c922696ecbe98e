// Finds the processes of a tree that may be filters, which are those whose input is a pipe. filter-wait.ts explains
// filters, and decides which of these to wait for.
import { closeSync, constants, lstatSync, openSync, readFileSync, readlinkSync } from "node:fs";
import { open, stat } from "node:fs/promises";
import { setTimeout } from "node:timers/promises";
import { pipeState } from "@guestwire/linux";
import type { ProcessStat } from "../../os/proc.ts";

/** Filters are among a program's first children, and a tree can have thousands. */
const MAX_PROCESSES = 64;
/** The time limit for examining a named input, which may lie on a mount that hangs. */
const MAX_EXAMINE_MS = 2000;
const OPEN_FLAGS = constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOCTTY;
const SHELL = /\/((ba|da|a|k|z)?sh|busybox)$/;
const SIGINT_BIT = 0b010;
const SIGQUIT_BIT = 0b100;
const SIGCHLD_BIT = 1 << 16;

export interface Filter {
  pid: number;
  parent: number;
  shell: boolean;
  /** The name that /proc shows for the pipe on the process's input. Processes that share a pipe have the same name. */
  pipe: string;
  /** The pipe is a FIFO. Its `hasWriter` is reliable only once it is empty. */
  named: boolean;
  group: number;
  /** The process looks like a part of a job that a shell started with `&`. */
  background: boolean;
  unreadBytes: number;
  hasWriter: boolean;
  /** The process is running, or waiting for a disk. */
  busy: boolean;
}

export async function findFilters(members: readonly ProcessStat[]): Promise<Filter[]> {
  // The program, which led the execution's session, has exited. So a session whose leader is alive belongs to a daemon.
  const living = new Set(members.flatMap(({ pid, dead }) => (dead ? [] : [pid])));
  const candidates = members.filter(({ session }) => !living.has(session)).sort((a, b) => a.startTime - b.startTime);
  const examinations = candidates.slice(0, MAX_PROCESSES).flatMap((member) => {
    const shell = isShell(member);
    // The process may end at any step.
    return (shell ? inputsOfShell(member) : [0]).map((fd) => examine(member, shell, fd).catch(() => undefined));
  });
  const found = (await Promise.all(examinations)).filter((filter) => filter !== undefined);
  inheritBackground(found);
  return found;
}

/**
 * In `producer | while read line; do command; done &`, bash ignores SIGINT in the loop's subshell but not in the commands
 * that the loop runs. They belong to the background job all the same, as do their descendants that share its input.
 *
 * Only a shell passes this on. Another program, such as time(1), ignores the same signals while it waits for a child,
 * and that child may be a filter.
 */
function inheritBackground(found: Filter[]): void {
  const inBackground = new Set(found.filter(({ background, shell }) => background && shell));
  // The loop also visits what it adds to the set, and so reaches every generation.
  for (const { pid, pipe } of inBackground)
    for (const child of found) if (child.parent === pid && child.pipe === pipe) inBackground.add(child);
  for (const filter of inBackground) filter.background = true;
}

function isShell({ pid }: ProcessStat): boolean {
  try {
    return SHELL.test(readlinkSync(`/proc/${pid}/exe`));
  } catch {
    return false;
  }
}

/**
 * The descriptors that may be a shell's input. While a shell runs a command with a redirected stdin, such as `read
 * x <<< "$line"`, it keeps its real input at descriptor 10 or 11.
 */
function inputsOfShell({ pid }: ProcessStat): number[] {
  try {
    // The link's mode shows how the descriptor was opened.
    const isReadEnd = (fd: number): boolean =>
      ((lstatSync(`/proc/${pid}/fd/${fd}`, { throwIfNoEntry: false })?.mode ?? 0) & 0o600) === 0o400;
    return [0, ...[10, 11].filter(isReadEnd)];
  } catch {
    return [0];
  }
}

/**
 * Only a named input has a time limit. An anonymous pipe cannot hang, and a limit that expired on a slow guest would
 * make its filter seem to be gone.
 */
async function examine({ pid, parent, group }: ProcessStat, shell: boolean, fd: number): Promise<Filter | undefined> {
  const input = `/proc/${pid}/fd/${fd}`;
  const pipe = readlinkSync(input);
  const named = pipe.startsWith("/");
  if (!named && !pipe.startsWith("pipe:")) return undefined;
  const status = readFileSync(`/proc/${pid}/status`, "latin1");
  // In `producer | consumer &` the consumer does not read the program's output. But with a named pipe, `&` is the only
  // way in which a POSIX shell can start a filter.
  const background = !named && startedWithAmpersand(status);
  const state = named
    ? await Promise.race([namedPipeState(input), setTimeout(MAX_EXAMINE_MS, undefined, { ref: false })])
    : anonymousPipeState(input);
  return (
    state && { pid, parent, shell, pipe, named, group, background, ...state, busy: /^State:\s+[RD]/m.test(status) }
  );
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
  // The C library's system(), which awk uses, also ignores both signals while it waits. It gives itself away by
  // blocking SIGCHLD without catching it, which no shell does.
  if (lowSignals("SigBlk") & ~lowSignals("SigCgt") & SIGCHLD_BIT) return false;
  const ignored = lowSignals("SigIgn");
  return (ignored & SIGINT_BIT) !== 0 && ((ignored | lowSignals("SigCgt")) & SIGQUIT_BIT) !== 0;
}
