import { setMaxListeners } from "node:events";
import { Overdue } from "./assertions.ts";

/** Rejects with a Failure unless `promise` settles in time. `seen` says what had come by then. */
export async function within<T>(
  what: string,
  promise: Promise<T>,
  ms: number,
  signal?: AbortSignal,
  seen = (): string => "no answer",
): Promise<T> {
  let giveUp = (_reason: unknown): void => {};
  const late = new Promise<never>((_, reject) => {
    giveUp = reject;
  });
  const timer = setTimeout(() => giveUp(new Overdue(what, `it within ${Math.round(ms)} ms`, seen())), ms);
  const abort = (): void => giveUp(signal?.reason);
  if (signal?.aborted) abort();
  signal?.addEventListener("abort", abort);
  try {
    return await Promise.race([promise, late]);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abort);
  }
}

/** An AbortController for any number of calls at once. */
export function lifetime(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

/** Gives `work` a signal that fires when it is over or out of time. */
export async function briefly<T>(what: string, ms: number, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const life = lifetime();
  try {
    return await within(what, work(life.signal), ms);
  } finally {
    life.abort();
  }
}

/** Calls `work` on each item in order, `jobs` at a time. */
export async function inParallel<T>(items: Iterable<T>, jobs: number, work: (item: T) => Promise<void>): Promise<void> {
  const queue = [...items].values();
  const worker = async (): Promise<void> => {
    for (const item of queue) await work(item);
  };
  await Promise.all(Array.from({ length: jobs }, worker));
}
