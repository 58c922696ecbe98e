// The object that `files.keepInSync` returns.
import type { KeptInSync, SyncResult } from "../api/sync.ts";
import { onAbort, throwIfAborted } from "../waiting.ts";

/**
 * Wraps the generator that `start` returns, which yields results until its signal fires. `close()` and the VM's
 * `closing` signal end the iteration quietly, while the caller's `signal` makes it throw.
 */
export function keptInSync(
  start: (signal: AbortSignal) => Promise<AsyncGenerator<SyncResult>>,
  signal: AbortSignal | undefined,
  closing: AbortSignal,
): KeptInSync {
  const ending = new AbortController();
  const source = (async function* () {
    yield* await start(ending.signal);
  })();
  let closed = false;
  const stop = async (): Promise<void> => {
    for (const stopListening of listeners) stopListening();
    ending.abort(signal?.reason);
    // This ends a generator that is suspended at a `yield`, and waits for one that is in the middle of a sync.
    await source.return(undefined).catch(() => {});
  };
  const close = (): Promise<void> => {
    closed = true;
    return stop();
  };
  const listeners = [onAbort(signal, () => void stop()), onAbort(closing, () => void close())];
  async function* results(): AsyncGenerator<SyncResult> {
    try {
      throwIfAborted(signal);
      throwIfAborted(closing);
      yield* source;
      throwIfAborted(signal);
    } catch (error) {
      if (!closed) throw error;
    } finally {
      await stop();
    }
  }
  const iterator = results();
  return { close, [Symbol.asyncDispose]: close, [Symbol.asyncIterator]: () => iterator };
}
