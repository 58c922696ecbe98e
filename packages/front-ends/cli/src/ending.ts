import type { ExecutionRecord } from "@guestwire/client";
import { EXIT, note, startFailureCode } from "./exit.ts";
import { processesText, statusText } from "./record-text.ts";

/** The exit code for a final record. It is 0 only for status `exited` with code 0. */
export function exitCodeOf({ status, exit, cause, failure }: ExecutionRecord): number {
  if (status === "timed_out") return EXIT.timedOut;
  if (failure) return startFailureCode(failure);
  if (exit === null || status === "unknown" || cause === "unknown") return EXIT.failed;
  if (exit.kind === "signaled") return EXIT.signalBase + exit.signalNumber;
  return status === "exited" || exit.code !== 0 ? exit.code : EXIT.failed;
}

/** Returns the exit code for a final record, after explaining on stderr any ending other than an ordinary exit. */
export function reportEnding(record: ExecutionRecord): number {
  const { status, failure, cause } = record;
  const id = record.name ?? record.id;
  if (failure) note(failure.message);
  else if (status === "interrupted") note(`${id} was interrupted: the agent died while it ran, so its exit is unknown`);
  else if (status === "unknown" || cause === "unknown") note(`${id} ended in a way that only a newer guestwire knows`);
  else if (status !== "exited" || cause !== null) note(`${id}: ${statusText(record).replace("_", " ")}`);
  reportSurvivors(record);
  return exitCodeOf(record);
}

/**
 * Tells the user where to find the output of children that outlived the program. A filter that may be holding output
 * back is always mentioned. Other children are mentioned only on a terminal, so that a script that starts a daemon
 * keeps a clean stderr. `logStays` is false if the log cannot be read after this verb has ended.
 */
export function mentionLaterOutput(record: ExecutionRecord, logStays: boolean): void {
  const { id, outputLeftOpen, filterLeftRunning, outputBytes } = record;
  const logs = `guestwire logs ${id} --cursor ${outputBytes}`;
  if (filterLeftRunning) {
    const advice = logStays ? `to see what it prints later, run ${logs}` : "to wait for it, give --after-exit follow";
    note(`a child that reads a pipe is still running, and may be holding output back; ${advice}`);
  } else if (outputLeftOpen && logStays && process.stderr.isTTY) {
    note(`children are still running; to see what they print, run ${logs}`);
  }
}

export function reportSurvivors({ survivors }: ExecutionRecord): void {
  if (survivors.length > 0) note(`still alive after SIGKILL: ${processesText(survivors)}`);
}
