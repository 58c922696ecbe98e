// Shell fragments from which cases build their programs, and helpers that observe those programs from outside. A case
// and its program synchronise through files in the case's folder, so that neither depends on timing.
import { MAX_SIGNAL, signalNumber } from "@guestwire/protocol";
import type { Context } from "../../case.ts";
import { show } from "../../run/assertions.ts";
import { inParallel } from "../../run/waiting.ts";
import { lookUntil } from "./looking.ts";

export const KiB = 1024;
export const MiB = 1024 * KiB;

export const ALL_BYTES = Buffer.from(Array.from({ length: 256 }, (_, value) => value));

const HARMLESS = ["CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "WINCH"].map((name) => signalNumber(name));

/** Every signal whose default action ends a process. */
export const FATAL_SIGNALS = range(1, MAX_SIGNAL).filter((number) => !HARMLESS.includes(number));

/** A command that runs for longer than any case. */
export const SLEEP = "sleep 600";

/** Keeps a shell alive and ready to run its traps, which it does only between commands. */
export const IDLE = "while :; do sleep 0.1; done";

/** Blocks a script until the case calls `openGate`. Opening a FIFO waits for its other end, so nothing polls. */
export const GATE = "{ mkfifo gate 2>/dev/null; : < gate; }";

/** Waits for a script to reach GATE, and lets it through. */
export async function openGate(t: Context): Promise<void> {
  await t.within("the program reaching its gate", t.run("mkfifo gate 2>/dev/null; : > gate"));
}

/** Appends a line to a file, so that `runs` can count how many times a script ran. */
export const COUNT = "echo x >> count";

export async function runs(t: Context): Promise<number> {
  return Number(await t.run("cat count 2>/dev/null | wc -l"));
}

/** Waits for a script to write a whole line to the file `name`, and returns it. */
export async function lineIn(t: Context, name: string): Promise<string> {
  const text = await lookUntil(
    t,
    `the program writing a line to the file "${name}"`,
    () => t.run('cat "$1" || :', name),
    (text) => /^.+\n/.test(text),
    (text) => (text ? `only ${show(text)}` : "a file that is missing or empty"),
  );
  return text.slice(0, text.indexOf("\n"));
}

export async function gone(t: Context, what: string, pid: number | string): Promise<void> {
  const describe = (): string => `process ${pid} is still alive`;
  await lookUntil(
    t,
    `the end of ${what}`,
    () => t.alive(pid),
    (alive) => !alive,
    describe,
  );
}

/** A process's state letter, such as S for sleeping or T for stopped. Empty if the process is gone. */
export async function stateOf(t: Context, pid: number | string): Promise<string> {
  return /.*\) (.) /s.exec(await t.run(`cat /proc/${pid}/stat || :`))?.[1] ?? "";
}

/** Waits until a signal such as SIGSTOP has suspended a process. */
export async function suspended(t: Context, pid: number | string): Promise<void> {
  const describe = (state: string): string => (state ? `the state ${state}` : "no such process");
  await lookUntil(
    t,
    `process ${pid} in the state T`,
    () => stateOf(t, pid),
    (state) => state === "T",
    describe,
  );
}

/** Ends the case as unsupported in a guest that lacks a program that is not in coreutils. */
export async function needProgram(t: Context, name: string): Promise<void> {
  if (!(await t.run('command -v "$1" || :', name))) t.unsupported(`the guest has no ${name}`);
}

/** Tells `withDeadline` that a script has set itself up. */
export const READY = ": > ready";

/**
 * Calls `attempt` with a short timeout. The timeout may expire before the script has set its traps, and such an attempt
 * proves nothing. So if the script did not reach READY, the attempt is repeated with a longer timeout.
 */
export async function withDeadline<T>(t: Context, attempt: (timeoutMs: number) => Promise<T>): Promise<T> {
  for (const ms of [300, 1200, 5000]) {
    const outcome = await attempt(t.patience(ms));
    if (await t.run("ls ready 2>/dev/null || :")) return outcome;
  }
  return t.fail("the script", "its set-up done before its deadline", "a stop before that, three times");
}

/** A grace period that is longer than any case, as far as the backend allows. */
export function longGrace(t: Context): number {
  return Math.min(t.limits.maxKillGraceMs, 600_000);
}

/**
 * The numbers 1 to `count` for a fast guest, and fewer for a slow one, so that a loop over them takes about the same
 * time.
 */
export function repeats(t: Context, count: number): number[] {
  return range(1, Math.ceil((count * 1000) / t.patience(1000)));
}

export function range(first: number, last: number): number[] {
  return Array.from({ length: last - first + 1 }, (_, index) => first + index);
}

/** What `seq 1 last` prints. */
export function seq(last: number): Buffer {
  return Buffer.from(`${range(1, last).join("\n")}\n`);
}

/** Works through `items` four at a time, which stays below the sessions that an SSH server allows. */
export function fourAtATime<T>(items: T[], work: (item: T) => Promise<unknown>): Promise<void> {
  return inParallel(items, 4, async (item) => void (await work(item)));
}

/** Wraps a call that is awaited later, so that its rejection is not unhandled if the case fails first. */
export function meanwhile<T>(call: Promise<T>): Promise<T> {
  call.catch(() => {});
  return call;
}
