import { abandonOutput, dieBySignal } from "./exit.ts";
import { type CaughtSignal, catchingSignals, signalExitCode } from "./session/signals.ts";

/** The first signal lets the work clear up after itself. */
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
