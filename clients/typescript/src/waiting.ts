import { aborted } from "./error.ts";

const MAX_TIMER_MS = 2 ** 31 - 1;
const nothing = (): void => {};
const listeners = new WeakMap<AbortSignal, Set<() => void>>();

/** Calls `listener` when the signal fires, and returns the way to stop. Many calls may share one signal. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (!signal) return nothing;
  let set = listeners.get(signal);
  if (!set) {
    const created = new Set<() => void>();
    // Node warns of a leak at a signal's eleventh listener, so each gets only one.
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

/** A timer, and the way to stop it. One too long for the platform, which would fire at once, never fires. */
export function after(ms: number, action: () => void): () => void {
  if (ms > MAX_TIMER_MS) return nothing;
  const timer = setTimeout(action, ms);
  return () => clearTimeout(timer);
}

/** Settles as `promise` does, or resolves with nothing after `ms`, or rejects when the signal fires. */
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

/** Does `work` for each item, `atOnce` at a time. Once no work is under way, rejects with the first failure. */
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

/** A promise that is settled from outside, and that nobody need await. */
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
