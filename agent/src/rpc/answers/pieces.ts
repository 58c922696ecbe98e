// A message's large `bytes` fields are sent from where they lie, beside the rest of it, with no copy of the whole.
import type { DescField, DescMessage } from "@bufbuild/protobuf";
import { WireType } from "@bufbuild/protobuf/wire";
import { EventSchema, OutputSchema, OutputStream } from "@guestwire/protocol";
import type { Piece } from "../../engine/output/log.ts";

export type OutputPiece = Piece & { kind: "output" };

/** By the field's name in generated code, such as `stdout`. */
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

/** The most JSON text that is made of such a field at a time. */
export const BASE64_PIECE_BYTES = 48 * 1024;
/** The most that an output event, with the header of its message, adds to its data. */
export const OUTPUT_OVERHEAD_BYTES = 32;
const SMALL_DATA_BYTES = 2048;
export const STREAMS = { stdout: OutputStream.STDOUT, stderr: OutputStream.STDERR };

/** Adds the large fields to `head`, the rest of the message in binary. Protobuf takes fields in any order. */
export function binaryPieces(schema: DescMessage, head: Uint8Array, fields: LargeFields): Uint8Array[] {
  const pieces = [head];
  if (fields === NO_FIELDS) return pieces;
  for (const [field, views] of filled(schema, fields)) {
    pieces.push(varints(tagOf(field, WireType.LengthDelimited), lengthOf(views)));
    for (const view of views) pieces.push(view);
  }
  return pieces;
}

/** An `Output` message in binary, with its data as views of the log. */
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

/** The same inside an `Event`. */
export function outputEventPieces(output: OutputPiece): Uint8Array[] {
  const pieces = outputPieces(output);
  return [varints(tagOf(EventSchema.field.output, WireType.LengthDelimited), lengthOf(pieces)), ...pieces];
}

/** The fields that hold any bytes. Like every empty field, the others are left out. */
export function filled(schema: DescMessage, fields: LargeFields): [DescField, readonly Uint8Array[]][] {
  return Object.entries(fields)
    .filter(([, views]) => lengthOf(views) > 0)
    .map(([name, views]) => [schema.field[name] as DescField, views]);
}

export function lengthOf(views: readonly Uint8Array[]): number {
  return views.reduce((sum, view) => sum + view.length, 0);
}

/** Takes the field `data`, which is where a file's or a tunnel's bytes are, out of a message, unless it is small. */
export function splitData(whole: { data?: unknown }): PiecedAnswer<object> {
  const { data } = whole;
  if (!(data instanceof Uint8Array) || data.length <= SMALL_DATA_BYTES) return new PiecedAnswer(whole, NO_FIELDS);
  return new PiecedAnswer({ ...whole, data: undefined }, { data: [data] });
}

function tagOf({ number }: DescField, wireType: WireType): number {
  return number * 8 + wireType;
}

/** Cursors pass 32 bits, so this divides where it would otherwise shift. */
function varints(...values: number[]): Buffer {
  const bytes: number[] = [];
  for (let rest of values) {
    for (; rest >= 128; rest = Math.floor(rest / 128)) bytes.push((rest % 128) | 128);
    bytes.push(rest);
  }
  return Buffer.from(bytes);
}
