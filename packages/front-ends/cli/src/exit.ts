import { constants } from "node:os";
import { setTimeout } from "node:timers/promises";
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

/** How long the last messages have to reach stderr when the rest of the output is given up. */
const LAST_NOTES_MS = 1000;

let flush = true;
const caughtSignals = new Set<NodeJS.Signals>();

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

/** Lets `exit` go ahead, after a signal, though the reader has not taken everything. */
export function abandonOutput(): void {
  flush = false;
}

/** Tells `exit` of a signal that would have ended the CLI, had it not been caught. */
export function rememberSignal(signal: NodeJS.Signals): void {
  caughtSignals.add(signal);
}

/**
 * Ends the process once all its output is written, even if stdin is still open. If the exit code stands for a signal
 * that the CLI caught, it dies by that signal: a shell goes on with its loop or script after any other ending.
 */
export async function exit(): Promise<never> {
  if (flush) await Promise.all([written(process.stdout), written(process.stderr)]);
  else await Promise.race([written(process.stderr), setTimeout(LAST_NOTES_MS)]);
  // Node cannot exit while a thread is in a write, so then only a signal ends it.
  const stuck = !flush && process.stdout.writableLength + process.stderr.writableLength > 0;
  const signal = [...caughtSignals].find(
    (name) => stuck || process.exitCode === EXIT.signalBase + constants.signals[name],
  );
  if (signal) dieBySignal(signal);
  process.exit();
}

/** Ends the process at once, as the signal would have if it had not been caught. */
export function dieBySignal(signal: NodeJS.Signals): void {
  process.exitCode = EXIT.signalBase + constants.signals[signal];
  if (process.platform !== "win32") process.removeAllListeners(signal).kill(process.pid, signal);
  // The first process of a container is immune to its own signals.
  process.exit();
}

async function written(stream: NodeJS.WriteStream): Promise<void> {
  if (stream.writableLength > 0) await new Promise((resolve) => stream.write("", resolve));
}
