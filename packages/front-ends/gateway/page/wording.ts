// Formats numbers, times and records for people to read.
import { commandLine } from "../src/execs/command-line.ts";
import { type Outcome, outcomeOf } from "../src/execs/outcome.ts";
import type { ExecRecord, GuestRecord } from "./api.ts";

export function size(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  const value = bytes / 1024 ** power;
  return `${value.toFixed(power > 0 && value < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(ms: number): string {
  const seconds = Math.max(ms, 0) / 1000;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${(seconds / 3600).toFixed(1)} h` : `${Math.floor(seconds / 86_400)} days`;
}

export function elapsed({ durationMs, createdAt, finishedAt }: ExecRecord): string {
  return duration(durationMs ?? (finishedAt ? Date.parse(finishedAt) : Date.now()) - Date.parse(createdAt));
}

export function count(value: number): string {
  return value.toLocaleString("en");
}

/** The time, with the date unless that is today, and the year unless that is this one. */
export function moment(iso: string): string {
  const [then, now] = [new Date(iso), new Date()];
  if (then.toDateString() === now.toDateString()) return then.toLocaleTimeString();
  const year = then.getFullYear() === now.getFullYear() ? undefined : "numeric";
  return then.toLocaleString(undefined, { year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
}

export function commandOf({ argv, terminal }: ExecRecord): string {
  return commandLine(argv) || (terminal ? "login shell" : "");
}

/**
 * `guest` is undefined if it has been removed. Unless the guest is up, it is unknown whether the program still runs.
 */
export function stateOf(exec: ExecRecord, guest: GuestRecord | undefined): { text: string; tone: Outcome | "unknown" } {
  const { status, exitCode, signal, signalNumber } = exec;
  const tone = outcomeOf(exec);
  if (tone === "running" && guest?.state !== "up") {
    return {
      text: guest ? { down: "guest down", connecting: "connecting" }[guest.state] : "no guest",
      tone: "unknown",
    };
  }
  if (status !== "exited") return { text: status.replace("_", " "), tone };
  return { text: exitCode === null ? (signal ?? `signal ${signalNumber}`) : `exit ${exitCode}`, tone };
}
