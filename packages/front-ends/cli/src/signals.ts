import { signalNumber } from "@guestwire/protocol";
import { abandonOutput, dieBySignal, EXIT, rememberSignal } from "./exit.ts";

const CAUGHT = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"] as const;
export type CaughtSignal = (typeof CAUGHT)[number];

/**
 * Under npm, one Ctrl-C arrives twice: from the terminal, and forwarded by npm. A repeat within this time is ignored.
 */
const DUPLICATE_SIGNAL_MS = process.env.npm_lifecycle_event ? 200 : 0;

/** Runs `work`, and meanwhile calls `onSignal` for each signal that would otherwise end the CLI. */
export async function catchingSignals<T>(onSignal: (signal: CaughtSignal) => void, work: () => Promise<T>): Promise<T> {
  const last = new Map<CaughtSignal, number>();
  const listener = (signal: CaughtSignal): void => {
    if (performance.now() - (last.get(signal) ?? -Infinity) < DUPLICATE_SIGNAL_MS) return;
    last.set(signal, performance.now());
    rememberSignal(signal);
    onSignal(signal);
  };
  for (const signal of CAUGHT) process.on(signal, listener);
  try {
    return await work();
  } finally {
    for (const signal of CAUGHT) process.off(signal, listener);
  }
}

export function signalExitCode(signal: CaughtSignal): number {
  return EXIT.signalBase + signalNumber(signal);
}

/**
 * Runs `work` with an AbortSignal that fires at the first signal, which gives the work time to clean up. A second signal
 * ends the process at once. After a signal the work's error is ignored, and the CLI ends as if killed by that signal.
 */
export async function interruptibly(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const stopping = new AbortController();
  let caught: CaughtSignal | undefined;
  const stop = (signal: CaughtSignal): void => {
    if (caught) dieBySignal(signal);
    caught = signal;
    stopping.abort();
  };
  await catchingSignals(stop, () => work(stopping.signal)).catch((error) => {
    if (!caught) throw error;
  });
  if (!caught) return;
  abandonOutput();
  process.exitCode = signalExitCode(caught);
}
