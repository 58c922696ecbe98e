// Finds the processes that may be working through what a program wrote: those whose input is a pipe.
import { constants } from "node:fs";
import { open, readFile, readlink, stat } from "node:fs/promises";
import { setTimeout } from "node:timers/promises";
import { pipeState } from "@guestwire/linux";
import type { ProcessStat } from "./tree/proc.ts";

/** Filters are among a program's first children, and a tree can have thousands. */
const MAX_PROCESSES = 64;
/** A process's input may lie on a mount that does not answer. */
const MAX_LOOK_MS = 2000;
const SIGINT_BIT = 0b010;
const SIGQUIT_BIT = 0b100;
const SIGCHLD_BIT = 1 << 16;

export interface Filter {
  /** Names the pipe on its input, as /proc does. Processes that share a pipe have the same name here. */
  pipe: string;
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
  const filters: Filter[] = [];
  const looks = candidates.slice(0, MAX_PROCESSES).map(async (member) => {
    // The process may end at any step.
    const filter = await lookAt(member).catch(() => undefined);
    if (filter) filters.push(filter);
  });
  await Promise.race([Promise.all(looks), setTimeout(MAX_LOOK_MS, undefined, { ref: false })]);
  return filters;
}

async function lookAt({ pid, group }: ProcessStat): Promise<Filter | undefined> {
  const input = `/proc/${pid}/fd/0`;
  const pipe = await readlink(input);
  const named = pipe.startsWith("/");
  if (named ? !(await stat(input)).isFIFO() : !pipe.startsWith("pipe:")) return undefined;
  const status = await readFile(`/proc/${pid}/status`, "latin1");
  // In `producer | consumer &` the input is not the program's. With a named pipe, `&` is how POSIX sh starts a filter.
  const background = !named && startedWithAmpersand(status);
  const file = await open(input, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOCTTY);
  try {
    return { pipe, group, background, ...pipeState(file.fd), busy: /^State:\s+[RD]/m.test(status) };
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
