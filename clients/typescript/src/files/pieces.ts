import type { MessageInitShape } from "@bufbuild/protobuf";
import { FileService, type WriteRequestSchema, type WriteResponse } from "@guestwire/protocol";
import { randomId } from "../random-id.ts";
import type { Channel } from "../wire/channel.ts";
import { LONG_CHANGE_MS, type Send, sendChange } from "./changes.ts";

const PIECE_BYTES = 1024 * 1024;
const MIN_PIECE_BYTES = 16 * 1024;
const GROWTH = 9 / 8;

export type WriteHeading = Omit<MessageInitShape<typeof WriteRequestSchema>, `$${string}`>;

/**
 * The Write calls of one file. A call that is cut short counts for nothing, so they shrink at each lost connection,
 * until they fit into the life of one, and at each refusal. They grow again with each answer.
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
    const options = { signal: this.#signal, onRepeat: () => this.#resize(1 / 2) };
    for (let at = 0; ; ) {
      let part = data;
      const bytes = (): number => {
        part = data.subarray(at, at + this.#bytes);
        return part.length;
      };
      const attempt: Send<WriteResponse> = (instanceId, call) => {
        const heading = offset + at === 0 && this.#heading;
        const ends = !more && at + part.length === data.length;
        const request = { ...heading, id: this.id, instanceId, offset: BigInt(offset + at), data: part, more: !ends };
        return this.#channel.call(FileService.method.write, request, { ...call, holdMs: ends ? LONG_CHANGE_MS : 0 });
      };
      const answer = await sendChange(this.#channel, { ...options, bytes }, attempt);
      this.#resize(GROWTH);
      at += part.length;
      // A part of a last piece that is sent again learns that the file was written. The rest must not be sent: if the
      // backend had forgotten the id by then, it would say that nothing was written, and an append would be made twice.
      if (at === data.length || (!more && answer.file)) return answer;
    }
  }

  #resize(factor: number): void {
    this.#bytes = Math.min(this.maxBytes, Math.max(MIN_PIECE_BYTES, Math.ceil(this.#bytes * factor)));
  }
}
