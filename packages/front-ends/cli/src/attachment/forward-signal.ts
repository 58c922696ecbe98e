import { setTimeout } from "node:timers/promises";
import { abandonOutput } from "../exit.ts";
import { type CaughtSignal, signalExitCode } from "../signals.ts";
import type { Attachment } from "./attachment.ts";

/** How long the agent has to acknowledge a signal before the CLI gives up. */
const DELIVERY_MS = 15_000;
/** After a signal has ended the program, how long the CLI waits for a stalled reader to take the remaining output. */
const DRAIN_MS = 2000;

/** Rejects if `delivery` takes too long, so that a dead connection cannot make the CLI ignore signals for ever. */
export async function withDeliveryDeadline<T>(signal: CaughtSignal, delivery: Promise<T>): Promise<T> {
  const late = setTimeout(DELIVERY_MS).then(() => {
    throw new Error(`the agent did not take ${signal}, so the program may still be running`);
  });
  return Promise.race([delivery, late]);
}

/** Sends the signal to the program's process group, as a terminal would. */
export async function forwardSignal(attachment: Attachment, signal: CaughtSignal): Promise<void> {
  const { handle } = attachment;
  const delivered = await withDeliveryDeadline(signal, handle.kill(signal, { scope: "process-group" }));
  if (delivered && (await handle.exit).kind === "exited") return;
  // A local program would have died of the signal by now, losing its unwritten output. So if the reader is still
  // holding up our output after a grace period, that output is dropped and the CLI exits.
  do await setTimeout(DRAIN_MS);
  while (process.stdout.writableLength + process.stderr.writableLength === 0);
  abandonOutput();
  attachment.detach(signalExitCode(signal));
}
