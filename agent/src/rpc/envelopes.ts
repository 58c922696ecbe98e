// Connect's framing of streams: a flags byte, a length of 32 bits, and a message.
import type { DescMessage } from "@bufbuild/protobuf";
import { EventSchema, encodeMessage } from "@guestwire/protocol";
import type { Piece } from "../engine/output/log.ts";
import type { ReaderEvent } from "../engine/reader.ts";
import { STREAMS, toEvent } from "./responses.ts";

export const ENVELOPE_BYTES = 5;
const END_OF_STREAM = 2;
/** The most that an output event adds to its data. */
export const OUTPUT_OVERHEAD_BYTES = 32;

export function envelopeHeader(messageBytes: number): Buffer {
  const header = Buffer.alloc(ENVELOPE_BYTES);
  header.writeUInt32BE(messageBytes, 1);
  return header;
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
