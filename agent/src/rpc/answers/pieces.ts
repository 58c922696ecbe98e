// Encodes an answer without copying its large `bytes` fields. The rest of the message is encoded as usual, and the
// large fields are appended as a list of the buffers in which they already lie.

import type { DescField, DescMessage } from "@bufbuild/protobuf";
import { WireType } from "@bufbuild/protobuf/wire";
import { EventSchema, OutputSchema, OutputStream } from "@guestwire/protocol";
import { lengthOf } from "@guestwire/transport/frames";
import type { Piece } from "../../engine/output/log.ts";

export type OutputPiece = Piece & { kind: "output" };

/** The buffers of each large field, keyed by the field's name in generated code, such as `stdout`. */
export type LargeFields = Readonly<Record<string, readonly Uint8Array[]>>;
export const NO_FIELDS: LargeFields = {};

/**
 * A unary answer whose large `bytes` fields are given as lists of buffers, so that it can be sent in pieces with no
 * copy of the whole. The buffers are already charged to the budget, and stay as they are until the call closes.
 */
export class PiecedAnswer<Message extends object> {
  constructor(
    /** The answer without those fields. */
    readonly message: Message,
    readonly fields: LargeFields,
  ) {}
}

/** The most base64 text that is produced from a large field at a time, for a JSON answer. */
export const BASE64_PIECE_BYTES = 48 * 1024;
/** The most bytes that the encoding of an output event, including its message header, adds to its data. */
export const OUTPUT_OVERHEAD_BYTES = 32;
const SMALL_DATA_BYTES = 2048;
export const STREAMS = { stdout: OutputStream.STDOUT, stderr: OutputStream.STDERR };

/**
 * Appends the large fields to `head`, which is the rest of the message in binary. Protobuf accepts fields in any order.
 */
export function binaryPieces(schema: DescMessage, head: Uint8Array, fields: LargeFields): Uint8Array[] {
  const pieces = [head];
  if (fields === NO_FIELDS) return pieces;
  for (const [field, views] of filled(schema, fields)) {
    pieces.push(varints(tagOf(field, WireType.LengthDelimited), lengthOf(views)));
    for (const view of views) pieces.push(view);
  }
  return pieces;
}

/** Encodes an `Output` message in binary. Its data remains views into the log. */
export function outputPieces({ stream, cursor, bytes, views }: OutputPiece): Uint8Array[] {
  const { field } = OutputSchema;
  const head = varints(
    tagOf(field.stream, WireType.Varint),
    STREAMS[stream],
    tagOf(field.cursor, WireType.Varint),
    cursor,
    tagOf(field.data, WireType.LengthDelimited),
    bytes,
  );
  return [head, ...views];
}

/** Like `outputPieces`, but wraps the `Output` in an `Event`. */
export function outputEventPieces(output: OutputPiece): Uint8Array[] {
  const pieces = outputPieces(output);
  return [varints(tagOf(EventSchema.field.output, WireType.LengthDelimited), lengthOf(pieces)), ...pieces];
}

/** Returns the large fields that are not empty. Protobuf leaves empty fields out. */
export function filled(schema: DescMessage, fields: LargeFields): [DescField, readonly Uint8Array[]][] {
  return Object.entries(fields)
    .filter(([, views]) => lengthOf(views) > 0)
    .map(([name, views]) => [schema.field[name] as DescField, views]);
}

/**
 * Separates the field `data`, which holds a file's or a tunnel's bytes, from the rest of a message. Small data stays in
 * the message.
 */
export function splitData(whole: { data?: unknown }): PiecedAnswer<object> {
  const { data } = whole;
  if (!(data instanceof Uint8Array) || data.length <= SMALL_DATA_BYTES) return new PiecedAnswer(whole, NO_FIELDS);
  return new PiecedAnswer({ ...whole, data: undefined }, { data: [data] });
}

function tagOf({ number }: DescField, wireType: WireType): number {
  return number * 8 + wireType;
}

/** Encodes varints. It uses division and not shifts, because a cursor can exceed 32 bits. */
function varints(...values: number[]): Buffer {
  const bytes: number[] = [];
  for (let rest of values) {
    for (; rest >= 128; rest = Math.floor(rest / 128)) bytes.push((rest % 128) | 128);
    bytes.push(rest);
  }
  return Buffer.from(bytes);
}
