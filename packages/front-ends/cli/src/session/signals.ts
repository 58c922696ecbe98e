import { setTimeout } from "node:timers/promises";
import { signalNumber } from "@guestwire/protocol";
import { abandonOutput, EXIT, rememberSignal } from "../exit.ts";
import type { Session } from "./session.ts";

const CAUGHT = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"] as const;
export type CaughtSignal = (typeof CAUGHT)[number];

/** How long the agent has to take a signal before the CLI gives up on it. */
const DELIVERY_MS = 15_000;
/** How long a stalled reader can hold up a CLI whose program was ended by a signal. */
const DRAIN_MS = 2000;
/** npm passes on a Ctrl-C that the terminal has already sent to both of us. */
const ECHO_MS = process.env.npm_lifecycle_event ? 200 : 0;

/** Catches the signals that would end the CLI for the length of `work`. */
export async function catchingSignals<T>(onSignal: (signal: CaughtSignal) => void, work: () => Promise<T>): Promise<T> {
  const last = new Map<CaughtSignal, number>();
  const listener = (signal: CaughtSignal): void => {
    if (performance.now() - (last.get(signal) ?? -Infinity) < ECHO_MS) return;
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

/** Rejects if the agent has not taken the signal in time, so that a dead connection cannot make the CLI unkillable. */
export async function inTime<T>(signal: CaughtSignal, delivery: Promise<T>): Promise<T> {
  const late = setTimeout(DELIVERY_MS).then(() => {
    throw new Error(`the agent did not take ${signal}, so the program may still be running`);
  });
  return Promise.race([delivery, late]);
}

/** Sends the signal to the program's process group, as a terminal would. */
export async function forwardSignal(session: Session, signal: CaughtSignal): Promise<void> {
  const { handle } = session;
  const delivered = await inTime(signal, handle.kill(signal, { scope: "process-group" }));
  if (delivered && (await handle.exit).kind === "exited") return;
  // The program would have been gone by now, with whatever it had not yet written.
  do await setTimeout(DRAIN_MS);
  while (process.stdout.writableLength + process.stderr.writableLength === 0);
  abandonOutput();
  session.detach(signalExitCode(signal));
}
