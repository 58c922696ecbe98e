import { aborted } from "./error.ts";

const MAX_TIMER_MS = 2 ** 31 - 1;
const nothing = (): void => {};
const listeners = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls `listener` when the signal fires, and returns a function that unsubscribes. Many calls may share one signal.
 */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (!signal) return nothing;
  let set = listeners.get(signal);
  if (!set) {
    const created = new Set<() => void>();
    // Node warns of a leak at a signal's eleventh listener, so register one listener that calls all the others.
    signal.addEventListener("abort", () => {
      for (const each of [...created]) each();
    });
    listeners.set(signal, created);
    set = created;
  }
  set.add(listener);
  return () => set.delete(listener);
}

export function throwIfAborted(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw aborted(signal);
}

/**
 * Starts a timer and returns a function that cancels it. A delay too long for `setTimeout`, which would fire at once,
 * never fires.
 */
export function after(ms: number, action: () => void): () => void {
  if (ms > MAX_TIMER_MS) return nothing;
  const timer = setTimeout(action, ms);
  return () => clearTimeout(timer);
}

/** Settles as `promise` does, but resolves with undefined after `ms`, and rejects when the signal fires. */
export function within<T>(ms: number, promise: Promise<T>, signal?: AbortSignal): Promise<T | undefined> {
  let stops: (() => void)[] = [];
  return new Promise<T | undefined>((resolve, reject) => {
    promise.then(resolve, reject);
    throwIfAborted(signal);
    stops = [after(ms, () => resolve(undefined)), onAbort(signal, () => reject(aborted(signal as AbortSignal)))];
  }).finally(() => {
    for (const stop of stops) stop();
  });
}

export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  await within(ms, new Promise(nothing), signal);
}

/** Runs `work` on each item, `atOnce` at a time. After a failure it still waits for every worker, and then rejects. */
export async function forEachAtOnce<T>(items: T[], atOnce: number, work: (item: T) => Promise<void>): Promise<void> {
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < items.length) await work(items[next++] as T);
  };
  const outcomes = await Promise.allSettled(Array.from({ length: Math.min(items.length, atOnce) }, worker));
  for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
}

/** Marks a promise that the caller is free to ignore, so that its rejection does not end the process. */
export function optional<T>(promise: Promise<T>): Promise<T> {
  promise.catch(nothing);
  return promise;
}

/** A promise that is settled from outside. Its rejection is not reported as unhandled if nobody awaits it. */
export class Deferred<T> {
  resolve!: (value: T) => void;
  reject!: (error: unknown) => void;
  readonly promise = optional(
    new Promise<T>((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    }),
  );
}
