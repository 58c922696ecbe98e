import { setImmediate } from "node:timers/promises";
import type { OutputEvent } from "@guestwire/client";

const BATCH_BYTES = 1024 * 1024;

/** Joins the chunks of one stream that have already arrived, so that a slow sink gets a few large writes. It waits for none. */
export async function* batches(events: AsyncIterator<OutputEvent>): AsyncGenerator<OutputEvent> {
  const ask = (): Promise<IteratorResult<OutputEvent>> => {
    const answer = events.next();
    // It may fail while the reader is busy with the last batch, or has left.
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
