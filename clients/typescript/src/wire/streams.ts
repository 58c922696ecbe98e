// Between Connect's iterators and the client's readers, which are given each message and may hold the stream back.
import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import type { PartialMessage } from "@guestwire/transport/calls";
import { brokenReply } from "../error.ts";
import { Deferred } from "../waiting.ts";
import type { Attempt } from "./attempt.ts";
import type { Outbox } from "./outbox.ts";

// More than the largest input credit that the client uses.
const MAX_UNREAD_REQUEST_BYTES = 96 * 1024 * 1024;
const SLOW_MESSAGE_MS = 50;

/** What a stream's reader may do while it is open. */
export interface StreamControl<In extends DescMessage = DescMessage> {
  /** Adds to a bidirectional call's request. Its data must stay unchanged until `left` is called, which may be never. */
  write(message: MessageInitShape<In>, dataBytes?: number, left?: () => void): void;
  /** Holds back this answer alone. */
  pause(): void;
  resume(): void;
}

/** What it throws ends the call. */
export interface StreamReader<Out extends DescMessage> {
  /** Returns true for a message after which nothing more is needed. */
  message(message: MessageShape<Out>): unknown;
  /** Shown what has arrived of the next message, while that is slow to come and when the call is lost. */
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
    // A message that the transport has taken may still be on its way here, and comes first.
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
  // A reader that holds the stream back would not otherwise learn that it is lost.
  watch.onLost = (error) => {
    lost = error;
    if (attempt.pause) attempt.cancel(error);
  };
  const salvage = (error: unknown): never => {
    showPartial();
    throw error;
  };
  for (;;) {
    const next = await messages.next().catch(salvage);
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
