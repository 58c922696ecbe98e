// Connect's framing of streams: a flags byte, a length of 32 bits, and a message.
import type { DescMessage } from "@bufbuild/protobuf";
import { EventSchema, encodeMessage } from "@guestwire/protocol";
import { BufferPool } from "../engine/buffer-pool.ts";
import type { Piece } from "../engine/output/log.ts";
import type { ReaderEvent } from "../engine/reader.ts";
import { Fault } from "../fault.ts";
import { ENVELOPE_BYTES } from "./meter.ts";
import { STREAMS, toEvent } from "./responses.ts";

const END_OF_STREAM = 2;
/** The most that an output event adds to its data. */
export const OUTPUT_OVERHEAD_BYTES = 32;
/** Fits the 256 KiB of input that our clients put in a message. */
const bodies = new BufferPool(257 * 1024, 8);

export interface EnvelopeSink {
  /** A message of this size begins. May throw to refuse it. */
  expect(bytes: number): void;
  /** May throw to refuse it. */
  received(bytes: number): void;
  message(bytes: Uint8Array): void;
  /** Whether the next message will be done with when `message` returns, so that its memory can be used again. */
  borrows?(): boolean;
}

/** Cuts a request stream into messages, wherever its chunks happen to end. */
export class EnvelopeReader {
  readonly #header = Buffer.alloc(ENVELOPE_BYTES);
  #headerBytes = 0;
  #body: Buffer | undefined;
  #bodyBytes = 0;
  #lent = false;

  constructor(private readonly sink: EnvelopeSink) {}

  get betweenMessages(): boolean {
    return this.#headerBytes === 0;
  }

  push(chunk: Buffer): void {
    for (let at = 0; at < chunk.length; ) {
      if (this.#headerBytes < ENVELOPE_BYTES) {
        const copied = chunk.copy(this.#header, this.#headerBytes, at);
        at += copied;
        this.#headerBytes += copied;
        if (this.#headerBytes < ENVELOPE_BYTES) return;
        if (this.#header[0] !== 0)
          throw new Fault(
            "PROTOCOL_ERROR",
            `a request message has the flags ${this.#header[0]}, and no compression was named`,
          );
        this.sink.expect(this.#header.readUInt32BE(1));
      }
      const length = this.#header.readUInt32BE(1);
      const part = chunk.subarray(at, at + length - this.#bodyBytes);
      at += part.length;
      if (part.length === 0 && length > 0) return;
      this.sink.received(part.length);
      if (this.#body || part.length < length) {
        this.#body ??= this.#bodyFor(length);
        this.#bodyBytes += part.copy(this.#body, this.#bodyBytes);
        if (this.#bodyBytes < length) return;
      }
      const body = this.#body;
      this.#body = undefined;
      this.#bodyBytes = 0;
      this.#headerBytes = 0;
      this.sink.message(body?.subarray(0, length) ?? part);
      if (body && this.#lent) bodies.give(body);
    }
  }

  #bodyFor(length: number): Buffer {
    this.#lent = length > bodies.bytes / 2 && length <= bodies.bytes && this.sink.borrows?.() === true;
    // The kernel backs only the pages that get written, which are those that were charged for.
    return this.#lent ? bodies.take() : Buffer.allocUnsafeSlow(length);
  }
}

export function eventEnvelope(event: ReaderEvent): Buffer {
  return envelope(0, encodeMessage(EventSchema, toEvent(event)));
}

/** A message's envelope, with its field `data`, if it has one, left apart so that it needs no copy. */
export function messageEnvelope(schema: DescMessage, message: { data?: Uint8Array }): [Buffer, Uint8Array?] {
  const { data, ...others } = message;
  const fields = encodeMessage(schema, others);
  if (!data?.length || !schema.field.data) return [envelope(0, fields)];
  const head = Buffer.allocUnsafe(ENVELOPE_BYTES + fields.length + 1 + varintBytes(data.length));
  head[0] = 0;
  head.set(fields, head.writeUInt32BE(head.length - ENVELOPE_BYTES + data.length, 1));
  writeField(head, ENVELOPE_BYTES + fields.length, (schema.field.data.number << 3) | 2, data.length);
  return [head, data];
}

export function endEnvelope(json: object): Buffer {
  return envelope(END_OF_STREAM, Buffer.from(JSON.stringify(json)));
}

/**
 * Writes `Event { output { stream, cursor, data } }` by hand, so that the data is copied once, from
 * the log into `frame`. Returns the offset after it.
 */
export function writeOutputEnvelope(frame: Buffer, offset: number, piece: Piece & { kind: "output" }): number {
  const outputBytes = 2 + 1 + varintBytes(piece.cursor) + 1 + varintBytes(piece.bytes) + piece.bytes;
  frame[offset] = 0;
  let at = frame.writeUInt32BE(1 + varintBytes(outputBytes) + outputBytes, offset + 1);
  at = writeField(frame, at, 0x12, outputBytes);
  at = writeField(frame, at, 0x08, STREAMS[piece.stream]);
  at = writeField(frame, at, 0x10, piece.cursor);
  at = writeField(frame, at, 0x1a, piece.bytes);
  for (const view of piece.views) {
    frame.set(view, at);
    at += view.length;
  }
  return at;
}

function envelope(flags: number, message: Uint8Array): Buffer {
  const bytes = Buffer.allocUnsafe(ENVELOPE_BYTES + message.length);
  bytes[0] = flags;
  bytes.set(message, bytes.writeUInt32BE(message.length, 1));
  return bytes;
}

/** Cursors pass 32 bits, so this divides where it would otherwise shift. */
function writeField(frame: Buffer, offset: number, tag: number, value: number): number {
  let at = offset;
  let rest = value;
  frame[at++] = tag;
  for (; rest >= 128; rest = Math.floor(rest / 128)) frame[at++] = (rest % 128) | 128;
  frame[at++] = rest;
  return at;
}

function varintBytes(value: number): number {
  return value < 128 ? 1 : 1 + varintBytes(Math.floor(value / 128));
}
