import type { DescMessage, MessageShape } from "@bufbuild/protobuf";
import { ByteQueue } from "./byte-queue.ts";
import { decode, ENVELOPE_BYTES } from "./codec.ts";
import { readEnvelope } from "./event-reader.ts";
import { errorOfStreamEnd } from "./rpc-error.ts";

/** Reads a Connect stream whose answer is whole when the stream ends without an error. */
export class MessageReader<Desc extends DescMessage> {
  ended = false;
  readonly #schema: Desc;
  readonly #receive: (message: MessageShape<Desc>) => void;
  readonly #queue = new ByteQueue();
  #next: ReturnType<typeof readEnvelope> | undefined;

  constructor(schema: Desc, receive: (message: MessageShape<Desc>) => void) {
    this.#schema = schema;
    this.#receive = receive;
  }

  /** Throws the error that the stream ends with, or that it earns. */
  push(bytes: Uint8Array): void {
    const queue = this.#queue;
    queue.push(bytes);
    while (!this.ended && queue.length >= (this.#next?.length ?? ENVELOPE_BYTES)) {
      if (!this.#next) {
        this.#next = readEnvelope(queue.take(ENVELOPE_BYTES));
        continue;
      }
      const { flags, length } = this.#next;
      this.#next = undefined;
      const body = queue.take(length);
      const error = flags === 0 ? this.#receive(decode(this.#schema, body)) : errorOfStreamEnd(body);
      if (flags !== 0 && error) throw error;
      this.ended = flags !== 0;
    }
  }
}
