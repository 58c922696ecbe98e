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
  /** About how much to write at a time. */
  batchBytes: number;
}

/** The most text that is made at a time. */
export const BASE64_PIECE_BYTES = 48 * 1024;
const BASE64_INPUT_BYTES = (BASE64_PIECE_BYTES / 4) * 3;
/** Views cost no memory, but a caller's reading is seen only a batch at a time. */
const VIEW_BATCH_BYTES = 256 * 1024;
const SMALL_DATA_BYTES = 2048;

/** Adds the large fields to `head`, the rest of the message in binary. Protobuf takes fields in any order. */
export function binaryPieces(schema: DescMessage, head: Uint8Array, fields: LargeFields): Pieces {
  const pieces = [head];
  for (const [field, views] of filled(schema, fields)) {
    pieces.push(new BinaryWriter().tag(field.number, WireType.LengthDelimited).uint32(lengthOf(views)).finish());
    for (const view of views) pieces.push(view);
  }
  return { length: lengthOf(pieces), pieces, batchBytes: VIEW_BATCH_BYTES };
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
  return { length, pieces: pieces(), batchBytes: BASE64_PIECE_BYTES / 4 };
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

/** Takes the field `data`, which is where a file's or a tunnel's bytes are, out of a message, unless it is small. */
export function splitData(whole: { data?: unknown }): PiecedAnswer<object> {
  const { data } = whole;
  if (!(data instanceof Uint8Array) || data.length <= SMALL_DATA_BYTES) return new PiecedAnswer(whole, {});
  return new PiecedAnswer({ ...whole, data: undefined }, { data: [data] });
}

/** A stream or a response of Node's. */
export interface PieceSink {
  cork(): void;
  uncork(): void;
  write(bytes: Uint8Array, written: (error?: Error | null) => void): unknown;
}

/**
 * Writes a batch of pieces at a time, and the next once that has left. `onWritten` is told each batch's size, and
 * returns whether to go on: Node reports no error for a write that a reset has cut off.
 */
export function writePieces(
  sink: PieceSink,
  { pieces, batchBytes }: Pieces,
  onWritten: (bytes: number) => boolean,
): Promise<boolean> {
  const rest = slices(pieces, batchBytes);
  return new Promise((resolve) => {
    const writeBatch = (): void => {
      let bytes = 0;
      let pending = 0;
      const written = (error?: Error | null): void => {
        if (error) resolve(false);
        else if (--pending > 0) return;
        else if (onWritten(bytes)) writeBatch();
        else resolve(false);
      };
      sink.cork();
      for (let next = rest.next(); !next.done; next = rest.next()) {
        bytes += next.value.length;
        pending++;
        sink.write(next.value, written);
        if (bytes >= batchBytes) break;
      }
      sink.uncork();
      if (bytes === 0) resolve(true);
    };
    writeBatch();
  });
}

/** Never an empty one: after that, node:http2 frees the pieces before it while they are still being sent. */
function* slices(pieces: Iterable<Uint8Array>, maxBytes: number): Iterator<Uint8Array> {
  const size = Math.max(maxBytes, BASE64_PIECE_BYTES);
  for (const piece of pieces) for (let at = 0; at < piece.length; at += size) yield piece.subarray(at, at + size);
}
