// Formats the fields of an execution's record for people to read.
import type { ExecutionRecord, ProcessExit, ProcessInfo } from "@guestwire/client";

/** Such as "exited (code 3)" or "cancelled (SIGTERM, abandoned)". */
export function statusText({ status, exit, cause, coreDumped }: ExecutionRecord): string {
  const obvious = cause === "timeout" || cause === "cancel";
  const details = [exit && exitText(exit), coreDumped && "core dumped", !obvious && cause?.replaceAll("_", " ")];
  const said = details.filter(Boolean).join(", ");
  return said ? `${status} (${said})` : status;
}

function exitText(exit: ProcessExit): string {
  return exit.kind === "exited" ? `code ${exit.code}` : (exit.signal ?? `signal ${exit.signalNumber}`);
}

/** The command line with shell quoting, so that the reader can see where each argument begins and ends. */
export function commandText({ command, args, shortened }: ExecutionRecord): string {
  const quote = (word: string): string => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  const text = command === "" ? "" : [command, ...args].map(quote).join(" ");
  return shortened ? `${text} … (shortened)` : text;
}

export function processesText(processes: ProcessInfo[]): string {
  return processes.map(({ pid, name }) => `${name} (${pid})`).join(", ");
}

export function durationText(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)}s`;
  const minutes = Math.floor(ms / 60_000);
  return minutes < 60 ? `${minutes}m${Math.floor(ms / 1000) % 60}s` : `${Math.floor(minutes / 60)}h${minutes % 60}m`;
}
