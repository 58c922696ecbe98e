import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { decodeMessage, encodeMessage } from "@guestwire/protocol";
import { brokenReply, VMError } from "../error.ts";

/** A flags byte and a big-endian length come before each message of a Connect stream. */
export const ENVELOPE_BYTES = 5;
/** Room for a record with the largest arguments, environment and lists of processes. */
export const MAX_RECORD_BYTES = 8 * 1024 * 1024;

// Two bytes can stand for an empty record, which takes hundreds in memory, so a limit on bytes is not enough.
const MAX_DECODED_FIELDS = 2_000_000;
const ALWAYS_SAFE_BYTES = 64 * 1024;

export function encode<Desc extends DescMessage>(schema: Desc, init: MessageInitShape<Desc>): Uint8Array {
  try {
    return encodeMessage(schema, init);
  } catch (cause) {
    throw new VMError("INVALID_ARGUMENT", (cause as Error).message, {}, { cause });
  }
}

export function decode<Desc extends DescMessage>(schema: Desc, bytes: Uint8Array): MessageShape<Desc> {
  try {
    if (bytes.length > ALWAYS_SAFE_BYTES) spendFields(schema, bytes, MAX_DECODED_FIELDS);
    return decodeMessage(schema, bytes);
  } catch (cause) {
    throw brokenReply(`its ${schema.name} cannot be read (${(cause as Error).message})`, cause);
  }
}

/** Returns what is left of `budget` after the fields that decoding would make. */
function spendFields(schema: DescMessage, bytes: Uint8Array, budget: number): number {
  let left = budget - schema.fields.length;
  for (const reader = new BinaryReader(bytes); reader.pos < reader.len; left--) {
    if (left < 0) throw new Error(`it has over ${MAX_DECODED_FIELDS} fields`);
    const [number, type] = reader.tag();
    const field = schema.fields.find((each) => each.number === number);
    const nested = type === WireType.LengthDelimited && field?.fieldKind !== "map" && field?.message;
    if (nested) left = spendFields(nested, reader.bytes(), left);
    else reader.skip(type, number);
  }
  return left;
}

/** Puts a message in its envelope. `followingBytes` more of it are written separately. */
export function envelope(message: Uint8Array, followingBytes = 0): Uint8Array {
  const framed = new Uint8Array(ENVELOPE_BYTES + message.length);
  new DataView(framed.buffer).setUint32(1, message.length + followingBytes);
  framed.set(message, ENVELOPE_BYTES);
  return framed;
}

/** All of an enveloped `AttachRequest { input { offset, eof, data } }` but the data, which then needs no copy. */
export function inputHeader(offset: number, length: number, eof: boolean): Uint8Array {
  const input = new BinaryWriter();
  input.tag(5, WireType.Varint).uint64(BigInt(offset));
  if (eof) input.tag(7, WireType.Varint).bool(true);
  const fields = input.tag(6, WireType.LengthDelimited).uint32(length).finish();
  const request = new BinaryWriter().tag(2, WireType.LengthDelimited).uint32(fields.length + length);
  return envelope(request.raw(fields).finish(), length);
}
