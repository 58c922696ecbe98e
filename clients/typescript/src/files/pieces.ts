import type { MessageInitShape } from "@bufbuild/protobuf";
import { FileService, type WriteRequestSchema, type WriteResponse } from "@guestwire/protocol";
import { randomId } from "../random-id.ts";
import type { Channel } from "../wire/channel.ts";
import { Retries } from "../wire/retries.ts";

const PIECE_BYTES = 1024 * 1024;
const MIN_PIECE_BYTES = 16 * 1024;
const GROWTH = 9 / 8;

export type WriteHeading = Omit<MessageInitShape<typeof WriteRequestSchema>, `$${string}`>;

/** Waits for the connection as usual, and then leaves the repeat to its caller. */
class HandingBack extends Retries {
  override async after(...failure: Parameters<Retries["after"]>): Promise<void> {
    await super.after(...failure);
    throw this;
  }
}

/**
 * The Write calls of one file. A call that is cut short counts for nothing, so they shrink at each lost connection,
 * until they fit into the life of one, and grow again with each answer.
 */
export class Pieces {
  readonly id = randomId();
  readonly maxBytes: number;
  readonly #channel: Channel;
  readonly #heading: WriteHeading;
  readonly #signal: AbortSignal;
  #bytes: number;

  constructor(channel: Channel, heading: WriteHeading, signal: AbortSignal) {
    const bounds = [PIECE_BYTES, channel.limit("maxMessageBytes") / 2, channel.limit("memoryBudgetBytes") / 16];
    this.maxBytes = Math.ceil(Math.min(...bounds));
    this.#bytes = this.maxBytes;
    this.#channel = channel;
    this.#heading = heading;
    this.#signal = signal;
  }

  async send(data: Uint8Array, offset: number, more: boolean): Promise<WriteResponse> {
    const retries = new HandingBack(this.#channel);
    for (let at = 0; ; ) {
      const part = data.subarray(at, at + this.#bytes);
      const last = at + part.length === data.length;
      const heading = offset + at === 0 && this.#heading;
      const request = { ...heading, id: this.id, offset: BigInt(offset + at), data: part, more: more || !last };
      try {
        const answer = await this.#channel.call(FileService.method.write, request, { signal: this.#signal, retries });
        this.#resize(GROWTH);
        if (last) return answer;
        retries.progress();
        at += part.length;
      } catch (error) {
        if (error !== retries) throw error;
        this.#resize(1 / 2);
      }
    }
  }

  #resize(factor: number): void {
    this.#bytes = Math.min(this.maxBytes, Math.max(MIN_PIECE_BYTES, Math.ceil(this.#bytes * factor)));
  }
}
