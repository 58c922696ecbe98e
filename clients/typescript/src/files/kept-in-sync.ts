// The object that `files.keepInSync` returns.
import type { KeptInSync, SyncResult } from "../api/sync.ts";
import { onAbort, throwIfAborted } from "../waiting.ts";

/** `start` gives results until its signal fires. Closing, or `closing`, ends the iteration; `signal` makes it fail. */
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
    // This ends a source that is paused at a result, and waits for one that is at work.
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
