import { constants } from "node:os";
import { setTimeout } from "node:timers/promises";
import type { ErrorFacts } from "@guestwire/protocol";
import { CommanderError } from "commander";
import { escapeControlsInLines } from "./escape-controls.ts";
import { keepTerminalSettingsAtExit } from "./terminal-settings.ts";

/** The CLI's own exit codes. They follow `timeout`, `env` and the shell. */
export const EXIT = {
  timedOut: 124,
  failed: 125,
  cannotRun: 126,
  notFound: 127,
  signalBase: 128,
  brokenPipe: 141,
} as const;

/** How long `exit` waits for the CLI's own messages to reach stderr after `abandonOutput`. */
const LAST_NOTES_MS = 1000;

let flush = true;
const caughtSignals = new Set<NodeJS.Signals>();

/** Writes a message of the CLI's own on stderr. */
export function note(message: string): void {
  // In raw mode a terminal does not add a carriage return to each line feed.
  const newline = process.stderr.isTTY ? "\r\n" : "\n";
  process.stderr.write(`guestwire: ${escapeControlsInLines(message)}\n`.replaceAll("\n", newline));
}

/** Prints the error and returns the exit code for it. */
export function reportFailure(error: unknown): number {
  // Commander has already printed its own message, or the help.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT.failed;
  if (!(error instanceof Error)) return reportFailure(new Error(String(error)));
  // `instanceof VMError` is avoided here, because importing that class would load the client for every verb.
  const { code, detail } = error as { code?: string; detail?: ErrorFacts };
  if (code === "EPIPE") return EXIT.brokenPipe;
  note((process.env.GUESTWIRE_DEBUG && error.stack) || error.message);
  return code === "START_FAILED" ? startFailureCode(detail ?? {}) : EXIT.failed;
}

export function startFailureCode({ step, errno }: ErrorFacts): number {
  if (step !== "program") return EXIT.failed;
  return errno === "ENOENT" ? EXIT.notFound : EXIT.cannotRun;
}

/**
 * Keeps a failed write from crashing the process. A writer that passed a callback still gets the error there. For the
 * others, a failure on stdout sets the exit code.
 */
export function watchOutput(): void {
  process.stderr.on("error", () => {});
  process.stdout.on("error", (error) => {
    process.exitCode ??= (error as NodeJS.ErrnoException).code === "EPIPE" ? EXIT.brokenPipe : EXIT.failed;
  });
}

/**
 * Makes `exit` stop waiting for stdout to drain. Used after a signal, when a stalled reader must not keep the CLI
 * alive.
 */
export function abandonOutput(): void {
  flush = false;
}

/** Records that the CLI caught a signal that would otherwise have ended it, so that `exit` can raise it again. */
export function rememberSignal(signal: NodeJS.Signals): void {
  caughtSignals.add(signal);
}

/**
 * Ends the process once all its output is written, even if stdin is still open.
 *
 * If the exit code is 128 plus a signal that the CLI caught, the process kills itself with that signal instead of
 * exiting. A shell breaks out of a loop or a script on Ctrl-C only if its child really died of the signal.
 */
export async function exit(): Promise<never> {
  if (flush) await Promise.all([written(process.stdout), written(process.stderr)]);
  else await Promise.race([written(process.stderr), setTimeout(LAST_NOTES_MS)]);
  // Node cannot exit while a thread of its pool is blocked in a write. In that case only a signal ends the process.
  const stuck = !flush && process.stdout.writableLength + process.stderr.writableLength > 0;
  const signal = [...caughtSignals].find(
    (name) => stuck || process.exitCode === EXIT.signalBase + constants.signals[name],
  );
  if (signal) dieBySignal(signal);
  keepTerminalSettingsAtExit();
  process.exit();
}

/** Ends the process at once, as the signal would have if it had not been caught. */
export function dieBySignal(signal: NodeJS.Signals): void {
  process.exitCode = EXIT.signalBase + constants.signals[signal];
  if (process.platform !== "win32") process.removeAllListeners(signal).kill(process.pid, signal);
  // This is reached on Windows, and as PID 1 of a container, for which the kernel ignores signals that have no handler.
  process.exit();
}

async function written(stream: NodeJS.WriteStream): Promise<void> {
  if (stream.writableLength > 0) await new Promise((resolve) => stream.write("", resolve));
}
