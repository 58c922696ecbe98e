import type { DescField, DescMessage } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";

/** By the field's name in generated code, such as `stdout`. */
export type LargeFields = Readonly<Record<string, readonly Uint8Array[]>>;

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

/** Bytes that are made as they are sent. Their number is known beforehand. */
export interface Pieces {
  length: number;
  pieces: Iterable<Uint8Array>;
}

/** A multiple of three, so that each piece is base64 by itself. It makes 64 KiB of text. */
const BASE64_INPUT_BYTES = 48 * 1024;

/** Adds the large fields to `head`, the rest of the message in binary. Protobuf takes fields in any order. */
export function binaryPieces(schema: DescMessage, head: Uint8Array, fields: LargeFields): Pieces {
  const pieces = [head];
  for (const [field, views] of filled(schema, fields)) {
    pieces.push(new BinaryWriter().tag(field.number, WireType.LengthDelimited).uint32(lengthOf(views)).finish());
    for (const view of views) pieces.push(view);
  }
  return { length: lengthOf(pieces), pieces };
}

/** Adds the large fields to `head`, the rest of the message as a JSON object. */
export function jsonPieces(schema: DescMessage, head: Uint8Array, fields: LargeFields): Pieces {
  const members = filled(schema, fields).map(([field, views], index) => {
    const comma = index > 0 || head.length > "{}".length ? "," : "";
    return { opening: `${comma}"${field.jsonName}":"`, views };
  });
  function* pieces(): Iterable<Uint8Array> {
    yield head.subarray(0, -1);
    for (const { opening, views } of members) {
      yield Buffer.from(opening);
      yield* base64Pieces(views);
      yield Buffer.from('"');
    }
    yield Buffer.from("}");
  }
  let length = head.length;
  for (const { opening, views } of members) length += opening.length + 4 * Math.ceil(lengthOf(views) / 3) + 1;
  return { length, pieces: pieces() };
}

function* base64Pieces(views: readonly Uint8Array[]): Iterable<Uint8Array> {
  let carried: Uint8Array = new Uint8Array(0);
  for (const view of views) {
    for (let at = 0; at < view.length; at += BASE64_INPUT_BYTES) {
      const input = Buffer.concat([carried, view.subarray(at, at + BASE64_INPUT_BYTES)]);
      const whole = input.length - (input.length % 3);
      carried = Uint8Array.from(input.subarray(whole));
      if (whole > 0) yield Buffer.from(input.toString("base64", 0, whole), "latin1");
    }
  }
  if (carried.length > 0) yield Buffer.from(Buffer.from(carried).toString("base64"), "latin1");
}

/** The fields that hold any bytes. Like every empty field, the others are left out. */
function filled(schema: DescMessage, fields: LargeFields): [DescField, readonly Uint8Array[]][] {
  return Object.entries(fields)
    .filter(([, views]) => lengthOf(views) > 0)
    .map(([name, views]) => [schema.field[name] as DescField, views]);
}

export function lengthOf(views: readonly Uint8Array[]): number {
  return views.reduce((sum, view) => sum + view.length, 0);
}
