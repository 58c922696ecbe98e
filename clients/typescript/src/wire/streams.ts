// Adapts Connect's iterators to the client's stream readers. A reader is called with each message, and may pause the
// stream.
import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import type { PartialMessage } from "@guestwire/transport/calls";
import { brokenReply } from "../error.ts";
import { Deferred } from "../waiting.ts";
import type { Attempt } from "./attempt.ts";
import type { Outbox } from "./outbox.ts";

// The call fails if the backend leaves this much of its request unread. It is more than the largest input credit that
// the client uses.
const MAX_UNREAD_REQUEST_BYTES = 96 * 1024 * 1024;
const SLOW_MESSAGE_MS = 50;

/** What a stream's reader may do while it is open. */
export interface StreamControl<In extends DescMessage = DescMessage> {
  /** Adds to a bidirectional call's request. Its data must stay unchanged until `left` is called, which may be never. */
  write(message: MessageInitShape<In>, dataBytes?: number, left?: () => void): void;
  /** Pauses this stream, and no other call on the connection. */
  pause(): void;
  resume(): void;
}

/** If a method throws, the call ends with that error. */
export interface StreamReader<Out extends DescMessage> {
  /** Returns true for a message after which nothing more is needed. */
  message(message: MessageShape<Out>): unknown;
  /**
   * Receives the part of the next message that has arrived: while that message is slow to come, and when the call is
   * lost.
   */
  partial?(partial: PartialMessage): void;
}

/** Resolves with true at the end of the answer, and with false if the reader needs no more. */
export async function readStream<Out extends DescMessage>(
  attempt: Attempt,
  messages: AsyncIterator<MessageShape<Out>>,
  reader: StreamReader<Out>,
): Promise<boolean> {
  const { watch } = attempt;
  let received = 0;
  let lost: Error | undefined;
  let askedAt = performance.now();
  const showPartial = (): void => {
    // A whole message may still be on its way here from the transport. It must reach the reader before a part of the
    // next.
    const partial = reader.partial && !attempt.pause && watch.answer.taken === received && watch.answer.partial;
    if (partial && !watch.cancelled) reader.partial?.(partial);
  };
  watch.onBytes = () => {
    attempt.waitedMs = 0;
    if (performance.now() - askedAt < SLOW_MESSAGE_MS) return;
    try {
      showPartial();
    } catch (error) {
      attempt.cancel(error as Error);
    }
  };
  // While the stream is paused nothing reads from it, so the loss of the connection has to be passed on from here.
  watch.onLost = (error) => {
    lost = error;
    if (attempt.pause) attempt.cancel(error);
  };
  const showPartialAndThrow = (error: unknown): never => {
    showPartial();
    throw error;
  };
  for (;;) {
    const next = await messages.next().catch(showPartialAndThrow);
    if (watch.cancelled) throw watch.cancelled;
    if (next.done) return true;
    received++;
    if (reader.message(next.value) === true) return false;
    const failure = watch.cancelled ?? lost;
    if (attempt.pause && failure) throw failure;
    if (attempt.pause) await attempt.pause.promise;
    askedAt = performance.now();
  }
}

export function controlOf<In extends DescMessage>(
  attempt: Attempt,
  outbox: Outbox<MessageInitShape<In>>,
): StreamControl<In> {
  return {
    write: (message, dataBytes, left) => {
      outbox.push(message, dataBytes, left);
      if (outbox.bytes > MAX_UNREAD_REQUEST_BYTES) attempt.cancel(brokenReply("it does not read what it asks for"));
    },
    pause: () => {
      attempt.pause ??= new Deferred();
    },
    resume: () => attempt.resume(),
  };
}
