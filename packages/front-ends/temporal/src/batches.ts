import { setImmediate } from "node:timers/promises";
import type { OutputEvent } from "@guestwire/client";

const BATCH_BYTES = 1024 * 1024;

/**
 * Joins consecutive chunks of one stream that have already arrived, so that a slow sink gets a few large writes. It
 * never waits for more chunks to fill a batch.
 */
export async function* batches(events: AsyncIterator<OutputEvent>): AsyncGenerator<OutputEvent> {
  const ask = (): Promise<IteratorResult<OutputEvent>> => {
    const answer = events.next();
    // Prevents an unhandled rejection while the consumer is busy with the previous batch, or after it has stopped.
    answer.catch(() => {});
    return answer;
  };
  for (let next = ask(); ; ) {
    const first = await next;
    if (first.done) return;
    let last = first.value;
    const parts = [last.bytes];
    const nothingMore = setImmediate();
    for (next = ask(); last.stream !== "gap" && last.cursor - first.value.cursor < BATCH_BYTES; next = ask()) {
      const ready = await Promise.race([next, nothingMore]).catch(() => undefined);
      if (!ready || ready.done || ready.value.stream !== last.stream) break;
      last = ready.value;
      parts.push(last.bytes);
    }
    yield { ...last, bytes: Buffer.concat(parts) };
  }
}
