import type { ErrorFacts } from "@guestwire/protocol";
import { CommanderError } from "commander";
import { harmlessLines } from "./harmless.ts";

/** The codes of `timeout` and `env`, and of a shell. */
export const EXIT = {
  timedOut: 124,
  failed: 125,
  cannotRun: 126,
  notFound: 127,
  signalBase: 128,
  brokenPipe: 141,
} as const;

let flush = true;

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
  // Not instanceof VMError: that would load the client for every verb.
  const { code, detail } = error as { code?: string; detail?: ErrorFacts };
  if (code === "EPIPE") return EXIT.brokenPipe;
  note((process.env.GUESTWIRE_DEBUG && error.stack) || error.message);
  return code === "START_FAILED" ? startFailureCode(detail ?? {}) : EXIT.failed;
}

export function startFailureCode({ step, errno }: ErrorFacts): number {
  if (step !== "program") return EXIT.failed;
  return errno === "ENOENT" ? EXIT.notFound : EXIT.cannotRun;
}

/** Keeps a failed write from crashing the process. Whoever wrote learns of it, or else the exit code tells. */
export function watchOutput(): void {
  process.stderr.on("error", () => {});
  process.stdout.on("error", (error) => {
    process.exitCode ??= (error as NodeJS.ErrnoException).code === "EPIPE" ? EXIT.brokenPipe : EXIT.failed;
  });
}

/** Lets `exit` go ahead though the reader has not taken everything. */
export function abandonOutput(): void {
  flush = false;
}

/** Ends the process once all its output is written, even if stdin is still open. */
export async function exit(): Promise<never> {
  for (const stream of [process.stdout, process.stderr]) {
    if (flush && stream.writableLength > 0) await new Promise((resolve) => stream.write("", resolve));
  }
  process.exit();
}
