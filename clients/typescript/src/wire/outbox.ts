import type { ReadyMessages } from "@guestwire/transport/calls";

// Each message counts as this many bytes more than its data.
const MESSAGE_BYTES = 256;

interface Entry<Message> {
  message: Message;
  bytes: number;
  left: (() => void) | undefined;
}

/** The requests of a bidirectional call, which the client pushes and the transport pulls. */
export class Outbox<Message> implements ReadyMessages<Message> {
  /** The size of the messages that the transport has not yet taken. */
  bytes = 0;
  readonly #entries: Entry<Message>[] = [];
  #taken: Entry<Message> | undefined;
  #wake: (() => void) | undefined;
  #ended = false;

  /** `left` is called once the transport is done with the message, and never if the call ends first. */
  push(message: Message, dataBytes = 0, left?: () => void): void {
    if (this.#ended) return;
    this.#entries.push({ message, bytes: dataBytes + MESSAGE_BYTES, left });
    this.bytes += dataBytes + MESSAGE_BYTES;
    this.#wake?.();
  }

  /** Drops what is waiting, and ends the request. */
  end(): void {
    this.#ended = true;
    this.#entries.length = 0;
    this.#taken = undefined;
    this.#wake?.();
  }

  /** A transport that asks for a message is done with the one before. */
  takeReady(): Message | undefined {
    this.#taken?.left?.();
    this.#taken = this.#entries.shift();
    this.bytes -= this.#taken?.bytes ?? 0;
    return this.#taken?.message;
  }

  [Symbol.asyncIterator](): AsyncIterator<Message> {
    const next = async (): Promise<IteratorResult<Message>> => {
      for (;;) {
        const value = this.takeReady();
        if (value) return { done: false, value };
        if (this.#ended) return { done: true, value };
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
      }
    };
    // connect-node requires a `throw` method, with which it reports a failure to the source. The call reports that
    // anyway.
    return { next, throw: async () => ({ done: true, value: undefined }) };
  }
}
