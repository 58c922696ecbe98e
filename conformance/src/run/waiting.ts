import { setMaxListeners } from "node:events";
import { Overdue } from "./assertions.ts";

/**
 * Rejects with Overdue unless `promise` settles within `ms`. `seen` describes what had arrived by then, for the report.
 */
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

/** An AbortController whose signal takes any number of listeners without Node's warning. */
export function lifetime(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

/**
 * Runs `work` with a time limit. Its signal fires when the work ends or the time is up, which closes its connections.
 */
export async function withTimeout<T>(what: string, ms: number, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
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
