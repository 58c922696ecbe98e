import type { ErrorFacts } from "@guestwire/protocol";
import { CommanderError } from "commander";
import { harmlessLines } from "./harmless.ts";

/** The codes of `timeout` and `env`, and of a shell. */
export const EXIT = { timedOut: 124, failed: 125, cannotRun: 126, notFound: 127, signalBase: 128 } as const;

/** Writes a message of the CLI's own on stderr. */
export function note(message: string): void {
  // A terminal in raw mode does not return to the margin by itself.
  const newline = process.stderr.isTTY ? "\r\n" : "\n";
  process.stderr.write(`guestwire: ${harmlessLines(message)}\n`.replaceAll("\n", newline));
}

/** Prints the error and returns the exit code for it. */
export function reportFailure(error: unknown): number {
  // Commander has printed its message, or the help.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT.failed;
  if (!(error instanceof Error)) return reportFailure(new Error(String(error)));
  note((process.env.GUESTWIRE_DEBUG && error.stack) || error.message);
  // Not instanceof: that would load the client for every verb.
  const { code, detail } = error as { code?: string; detail?: ErrorFacts };
  if (code !== "START_FAILED" || detail?.step !== "program") return EXIT.failed;
  return detail.errno === "ENOENT" ? EXIT.notFound : EXIT.cannotRun;
}

/** Ends the process once all its output is written, even if stdin is still open. */
export async function exit(): Promise<never> {
  for (const stream of [process.stdout, process.stderr]) {
    if (stream.writableLength > 0) await new Promise((resolve) => stream.write("", resolve));
  }
  process.exit();
}
