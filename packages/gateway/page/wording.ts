// Figures and records as people read them.
import type { ExecRecord } from "./api.ts";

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

export function commandLine({ argv, terminal }: ExecRecord): string {
  const [, flag, line] = argv;
  if (argv.length === 3 && flag === "-lc" && line) return line;
  const words = argv.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`));
  return words.join(" ") || (terminal ? "login shell" : "");
}

export function outcome(exec: ExecRecord): { text: string; tone: "busy" | "good" | "bad" | "quiet" } {
  const { status, exitCode, signal, signalNumber, finishedAt } = exec;
  if (finishedAt === null) return { text: status, tone: "busy" };
  if (status !== "exited") return { text: status.replace("_", " "), tone: status === "cancelled" ? "quiet" : "bad" };
  if (exitCode === null) return { text: signal ?? `signal ${signalNumber}`, tone: "bad" };
  return { text: `exit ${exitCode}`, tone: exitCode === 0 ? "good" : "bad" };
}
