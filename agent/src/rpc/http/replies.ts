import type { DescMessage } from "@bufbuild/protobuf";
import { ConnectError } from "@connectrpc/connect";
import { ErrorDetailSchema } from "@guestwire/protocol";
import { BufferPool, lengthOf, MESSAGE_HEADER_BYTES, messageHeader } from "@guestwire/transport/frames";
import type { Budget } from "../../memory/budget.ts";
import type { Reply } from "../answers/answer.ts";
import { SMALL_EVENT_BYTES } from "../answers/events.ts";
import type { OutputPiece } from "../answers/pieces.ts";
import { binaryPieces, type LargeFields, NO_FIELDS, outputPieces } from "../answers/pieces.ts";
import { RpcStatus } from "../errors.ts";
import { toEvent } from "../routes/responses.ts";
import type { ServedCall } from "../served-call.ts";
import { jsonPieces } from "./json-pieces.ts";
import { type Pieces, VIEW_BATCH_BYTES } from "./write-pieces.ts";

/** Output in binary bypasses Connect. It is copied from the log into one of these buffers. */
const outputBuffers = new BufferPool(256 * 1024, 8);
/** The space left in such a buffer for the fields that precede the data. */
const OUTPUT_HEAD_BYTES = 64;
/** Output in JSON goes through Connect, which holds several copies of it: as a message, as text and in its envelope. */
const JSON_EVENT_BYTES = 64 * 1024;
const JSON_EVENT_COPIES = 4;

/**
 * Hands one call's replies to Connect without their large fields, and appends those fields to the bytes that Connect
 * encodes.
 */
export class Replies {
  /** The large fields of the reply that Connect is encoding. */
  #fields: LargeFields | undefined;
  #outputBuffer: Buffer | undefined;

  constructor(
    private readonly served: ServedCall,
    private readonly budget: Budget,
    private readonly wire: { isJson: boolean; enveloped: boolean },
  ) {}

  async one(): Promise<object> {
    const message = await this.#next();
    this.served.clearDeadline();
    return message as object;
  }

  async *all(): AsyncIterable<object> {
    for (let message = await this.#next(); message; message = await this.#next()) yield message;
  }

  /** Whether the call ended in success. Call this only after the last byte has been written. */
  succeeded(): boolean {
    return this.served.next(0) === "end";
  }

  /**
   * Takes Connect's encoding of the last reply, or of the call's end, and returns the bytes to send, with any large
   * fields added.
   */
  complete(written: Uint8Array): Pieces {
    const fields = this.#fields;
    this.#fields = undefined;
    if (fields) this.served.encoded(written.length);
    if (!fields || fields === NO_FIELDS)
      return { length: written.length, pieces: [written], batchBytes: VIEW_BATCH_BYTES };
    const { isJson, enveloped } = this.wire;
    const schema = this.served.route?.method.output as DescMessage;
    const head = written.subarray(enveloped ? MESSAGE_HEADER_BYTES : 0);
    const message = isJson ? jsonPieces(schema, head, fields) : viewPieces(binaryPieces(schema, head, fields));
    if (!enveloped) return message;
    function* pieces(): Iterable<Uint8Array> {
      yield messageHeader(message.length);
      yield* message.pieces;
    }
    return { ...message, length: MESSAGE_HEADER_BYTES + message.length, pieces: pieces() };
  }

  /**
   * Returns the next message, or undefined at the end of the answer. Connect asks only after the previous message has
   * been written, so its buffer can be reused.
   */
  async #next(): Promise<object | undefined> {
    const { served } = this;
    if (this.#outputBuffer) outputBuffers.give(this.#outputBuffer);
    this.#outputBuffer = undefined;
    for (;;) {
      const reply = served.next(this.#maxOutputBytes());
      if (reply === "end") return undefined;
      if (reply instanceof RpcStatus) throw toConnectError(reply);
      if (reply) return this.#withoutLargeFields(reply);
      await new Promise<void>((resolve) => {
        served.onWake = resolve;
      });
    }
  }

  /**
   * The size limit for the next output event. Events are large only while there is a backlog and memory is plentiful.
   */
  #maxOutputBytes(): number {
    if (this.served.backlog <= SMALL_EVENT_BYTES || !this.budget.canGrow(outputBuffers.bytes)) return SMALL_EVENT_BYTES;
    return this.wire.isJson ? JSON_EVENT_BYTES : outputBuffers.bytes - OUTPUT_HEAD_BYTES;
  }

  #withoutLargeFields(reply: Reply): object {
    if ("message" in reply) {
      this.#fields = reply.fields;
      return reply.message;
    }
    const { output } = reply;
    const large = output.bytes > SMALL_EVENT_BYTES;
    if (large) this.served.meter.holdMessage(this.wire.isJson ? JSON_EVENT_COPIES * output.bytes : outputBuffers.bytes);
    if (!large || this.wire.isJson) return toEvent(output);
    this.#fields = { output: [this.#copyOf(output)] };
    return {};
  }

  #copyOf(output: OutputPiece): Buffer {
    const buffer = outputBuffers.take();
    this.#outputBuffer = buffer;
    let length = 0;
    for (const piece of outputPieces(output)) {
      buffer.set(piece, length);
      length += piece.length;
    }
    return buffer.subarray(0, length);
  }
}

function viewPieces(pieces: Uint8Array[]): Pieces {
  return { length: lengthOf(pieces), pieces, batchBytes: VIEW_BATCH_BYTES };
}

function toConnectError({ code, message, detail }: RpcStatus): ConnectError {
  return new ConnectError(message, code, undefined, detail && [{ desc: ErrorDetailSchema, value: detail }]);
}
