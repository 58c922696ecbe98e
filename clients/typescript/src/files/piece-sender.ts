import type { MessageInitShape } from "@bufbuild/protobuf";
import { FileService, type WriteRequestSchema, type WriteResponse } from "@guestwire/protocol";
import { randomId } from "../random-id.ts";
import type { Channel } from "../wire/channel.ts";
import { LONG_CHANGE_MS, type Send, sendChange } from "./changes.ts";

const PIECE_BYTES = 1024 * 1024;
const MIN_PIECE_BYTES = 16 * 1024;
const GROWTH = 9 / 8;

export type WriteHeader = Omit<MessageInitShape<typeof WriteRequestSchema>, `$${string}`>;

/**
 * Sends one file's content as Write calls of adaptive size. An interrupted call makes no progress, so a piece must fit
 * into the lifetime of one connection. The size is therefore halved after each lost connection or refusal, and grows
 * again with each answer.
 */
export class PieceSender {
  readonly id = randomId();
  readonly maxBytes: number;
  readonly #channel: Channel;
  readonly #header: WriteHeader;
  readonly #signal: AbortSignal;
  #bytes: number;

  constructor(channel: Channel, header: WriteHeader, signal: AbortSignal) {
    const bounds = [PIECE_BYTES, channel.limit("maxMessageBytes") / 2, channel.limit("memoryBudgetBytes") / 16];
    this.maxBytes = Math.ceil(Math.min(...bounds));
    this.#bytes = this.maxBytes;
    this.#channel = channel;
    this.#header = header;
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
        const header = offset + at === 0 && this.#header;
        const ends = !more && at + part.length === data.length;
        const request = { ...header, id: this.id, instanceId, offset: BigInt(offset + at), data: part, more: !ends };
        return this.#channel.call(FileService.method.write, request, { ...call, holdMs: ends ? LONG_CHANGE_MS : 0 });
      };
      const answer = await sendChange(this.#channel, { ...options, bytes }, attempt);
      this.#resize(GROWTH);
      at += part.length;
      // If the last piece is retried in smaller parts, the answer to the first part may show that the file is already
      // written. Stop there. If the backend had forgotten the id when the rest arrived, it would report that nothing
      // was written, the upload would restart, and an append would be applied twice.
      if (at === data.length || (!more && answer.file)) return answer;
    }
  }

  #resize(factor: number): void {
    this.#bytes = Math.min(this.maxBytes, Math.max(MIN_PIECE_BYTES, Math.ceil(this.#bytes * factor)));
  }
}
