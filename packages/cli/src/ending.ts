import type { ExecutionRecord } from "@guestwire/client";
import { EXIT, note, startFailureCode } from "./exit.ts";
import { processesText, statusText } from "./record-text.ts";

/** The exit code for a final record. It is 0 only for status `exited` with code 0. */
export function exitCodeOf({ status, exit, failure }: ExecutionRecord): number {
  if (status === "timed_out") return EXIT.timedOut;
  if (failure) return startFailureCode(failure);
  if (exit === null) return EXIT.failed;
  if (exit.kind === "signaled") return EXIT.signalBase + exit.signalNumber;
  return status === "exited" || exit.code !== 0 ? exit.code : EXIT.failed;
}

/** Says on stderr what the exit code alone would not, and returns that code. */
export function reportEnding(record: ExecutionRecord): number {
  const { id, status, failure, cause } = record;
  if (failure) note(failure.message);
  else if (status === "interrupted") note(`${id} was interrupted: the agent died while it ran, so its exit is unknown`);
  else if (status !== "exited" || cause !== null) note(`${id}: ${statusText(record).replace("_", " ")}`);
  reportSurvivors(record);
  return exitCodeOf(record);
}

export function reportSurvivors({ survivors }: ExecutionRecord): void {
  if (survivors.length > 0) note(`still alive after SIGKILL: ${processesText(survivors)}`);
}
