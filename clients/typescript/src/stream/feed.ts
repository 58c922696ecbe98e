import type { DescMessage, MessageInitShape } from "@bufbuild/protobuf";
import { type EventSchema, ProcessService, type StreamRequestSchema } from "@guestwire/protocol";
import { hasCode } from "../error.ts";
import { Attempt } from "../wire/attempt.ts";
import type { Channel } from "../wire/channel.ts";
import { BackendError, LinkError, Overdue } from "../wire/errors.ts";
import type { Retries } from "../wire/retries.ts";
import { EventReader, type EventSink } from "./event-reader.ts";
import type { AttachControl } from "./seat.ts";

// A stream is replaced by a newer one with the same key. That may be our own delayed redial, so it is worth
// coming back, but it may be another process, and then the two must not push each other out for ever.
const MAX_REPLACEMENTS = 3;
const REPLACEMENT_MEMORY_MS = 5000;
const MAX_HEARTBEAT_MS = 600_000;

export interface FeedReader {
  /** An owner has something to send, and so uses Attach where it can. */
  readonly owner: boolean;
  /** What to ask for now. */
  request(): MessageInitShape<typeof StreamRequestSchema>;
  opened(control: AttachControl, duplex: boolean): EventSink;
  closed(): void;
}

/** Keeps a stream of events open across lost connections. Resolves after the `end` event. */
export async function feed(channel: Channel, reader: FeedReader, retries: Retries, signal: AbortSignal): Promise<void> {
  let replacements = 0;
  for (;;) {
    const duplex = reader.owner && channel.duplex && channel.has("attach");
    const value = reader.request();
    const patienceMs = channel.patienceMs(Math.min(channel.limit("heartbeatMs"), MAX_HEARTBEAT_MS));
    const attempt: Attempt<DescMessage, typeof EventSchema> = duplex
      ? new Attempt(ProcessService.method.attach, { kind: { case: "open", value } }, signal, patienceMs)
      : new Attempt(ProcessService.method.stream, value, signal, patienceMs);
    const begun = performance.now();
    let events: EventReader | undefined;
    retries.begin(attempt);
    try {
      await channel.calls.stream(attempt, (control) => {
        events = new EventReader(reader.opened(control, duplex));
        return events;
      });
      if (events?.ended) return;
      throw new LinkError("the stream ended before the execution did");
    } catch (error) {
      reader.closed();
      const replaced = error instanceof BackendError && error.code === "ABORTED" && error.detail.started !== "no";
      if (!replaced || performance.now() - begun > REPLACEMENT_MEMORY_MS) replacements = 0;
      if (replaced && ++replacements <= MAX_REPLACEMENTS) continue;
      if (duplex && !events?.began && refusesAttach(error)) {
        channel.duplex = false;
        if (!(error instanceof Overdue)) continue;
      }
      await retries.after(error, attempt);
    }
  }
}

/** A proxy may refuse a bidirectional call, or wait in vain for the end of its request. */
function refusesAttach(error: unknown): boolean {
  if (error instanceof Overdue) return true;
  if (!hasCode(error, "UNSUPPORTED")) return false;
  const { capability, executionId, field } = error.detail;
  return capability === "attach" || (capability ?? executionId ?? field) === undefined;
}
