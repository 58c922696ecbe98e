import type { DescMessage, MessageInitShape } from "@bufbuild/protobuf";
import { type EventSchema, ProcessService, type StreamRequestSchema } from "@guestwire/protocol";
import { hasCode } from "../error.ts";
import { Attempt } from "../wire/attempt.ts";
import type { Channel } from "../wire/channel.ts";
import { BackendError, LinkError, Overdue } from "../wire/errors.ts";
import type { Retries } from "../wire/retries.ts";
import { EventReader, type EventSink } from "./event-reader.ts";
import type { AttachControl } from "./handle-context.ts";

// The backend ends an owner's stream with ABORTED when a newer stream has the same key. The newer one may be this
// client's own redial that arrived late, so the client opens its stream again. But it may also belong to another
// process, and then the two would replace each other for ever. So the client gives way after a few replacements in
// quick succession.
const MAX_REPLACEMENTS = 3;
const REPLACEMENT_MEMORY_MS = 5000;
const MAX_HEARTBEAT_MS = 600_000;

export interface StreamClient {
  /** An owner sends input and acknowledgements, so it uses the bidirectional Attach where it can. */
  readonly owner: boolean;
  /** The request for the next stream, which goes on from what has arrived so far. */
  request(): MessageInitShape<typeof StreamRequestSchema>;
  opened(control: AttachControl, duplex: boolean): EventSink;
  closed(): void;
}

/** Keeps a stream of events open across lost connections. Resolves after the `end` event. */
export async function streamEvents(
  channel: Channel,
  reader: StreamClient,
  retries: Retries,
  signal: AbortSignal,
): Promise<void> {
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

/**
 * Whether a proxy cannot carry Attach. It either refuses the bidirectional call, or waits for the request to end, which
 * never happens.
 */
function refusesAttach(error: unknown): boolean {
  if (error instanceof Overdue) return true;
  if (!hasCode(error, "UNSUPPORTED")) return false;
  const { capability, executionId, field } = error.detail;
  return capability === "attach" || (capability ?? executionId ?? field) === undefined;
}
