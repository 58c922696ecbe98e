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

export interface Filter {
  /** Names the pipe on its input, as /proc does. Processes that share a pipe have the same name here. */
  pipe: string;
  unreadBytes: number;
  hasWriter: boolean;
  /** It is running, or waiting for a disk. */
  busy: boolean;
}

/** `group` is the process group of the program that has exited. */
export async function findFilters(members: readonly ProcessStat[], group: number): Promise<Filter[]> {
  // A daemon leaves the group, and so does a job that an interactive shell puts in the background.
  const candidates = members.filter((member) => member.group === group).sort((a, b) => a.startTime - b.startTime);
  const filters: Filter[] = [];
  const looks = candidates.slice(0, MAX_PROCESSES).map(async ({ pid }) => {
    // The process may end at any step.
    const filter = await lookAt(pid).catch(() => undefined);
    if (filter) filters.push(filter);
  });
  await Promise.race([Promise.all(looks), setTimeout(MAX_LOOK_MS, undefined, { ref: false })]);
  return filters;
}

async function lookAt(pid: number): Promise<Filter | undefined> {
  const input = `/proc/${pid}/fd/0`;
  const pipe = await readlink(input);
  const named = pipe.startsWith("/");
  if (named ? !(await stat(input)).isFIFO() : !pipe.startsWith("pipe:")) return undefined;
  const status = await readFile(`/proc/${pid}/status`, "latin1");
  // In `producer | consumer &` the input is not the program's. With a named pipe, `&` is how POSIX sh starts a filter.
  if (!named && startedWithAmpersand(status)) return undefined;
  const file = await open(input, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOCTTY);
  try {
    return { pipe, ...pipeState(file.fd), busy: /^State:\s+[RD]/m.test(status) };
  } finally {
    await file.close();
  }
}

/** A shell starts a background job with SIGINT and SIGQUIT ignored. Some runtimes then catch SIGQUIT. */
function startedWithAmpersand(status: string): boolean {
  const lowSignals = (field: string): number =>
    Number.parseInt(new RegExp(`^${field}:.*(.)$`, "m").exec(status)?.[1] ?? "0", 16);
  const ignored = lowSignals("SigIgn");
  return (ignored & SIGINT_BIT) !== 0 && ((ignored | lowSignals("SigCgt")) & SIGQUIT_BIT) !== 0;
}
