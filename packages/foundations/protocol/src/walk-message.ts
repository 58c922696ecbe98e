// Walks an encoded protobuf message without decoding it. Two bytes on the wire can encode an empty message, which takes
// hundreds of bytes once it is decoded. A limit on a message's size therefore does not bound its memory, so the
// receiver of an untrusted message counts the values in it first.
import { type DescField, type DescMessage, ScalarType } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";

/** Called for each value. `bytes` is the length of a string, of a bytes field or of a map's entry, and otherwise 0. */
export type Visit = (field: DescField, bytes: number) => void;

const { Varint, Bit32, Bit64, LengthDelimited } = WireType;
const { STRING, BYTES, DOUBLE, FIXED64, SFIXED64, FLOAT, FIXED32, SFIXED32 } = ScalarType;
const [MAP_KEY, MAP_VALUE] = [1, 2];
const fieldsByNumber = new WeakMap<DescMessage, Map<number, DescField>>();

/**
 * Visits each value that `fromBinary` would create from `bytes`, without creating any. Throws if the bytes are
 * malformed.
 */
export function walkMessage(schema: DescMessage, bytes: Uint8Array, visit: Visit): void {
  walkFields(new BinaryReader(bytes), bytes.length, schema, visit);
}

function walkFields(reader: BinaryReader, end: number, schema: DescMessage, visit: Visit): void {
  if (!fieldsByNumber.has(schema)) fieldsByNumber.set(schema, new Map(schema.fields.map((f) => [f.number, f])));
  const fields = fieldsByNumber.get(schema);
  while (isBefore(reader, end)) {
    const [number, wireType] = reader.tag();
    const field = fields?.get(number);
    if (!field) {
      reader.skip(wireType, number);
      continue;
    }
    // Like the decoder, this takes a field's type from the schema. The wire type only tells whether a list of numbers
    // is packed.
    const expected = field.message || field.fieldKind === "map" ? LengthDelimited : wireTypeOf(field.scalar);
    const packed = field.fieldKind === "list" && wireType === LengthDelimited;
    if (expected === LengthDelimited) {
      walkDelimited(reader, field, visit);
    } else if (packed) {
      for (const next = endOfValue(reader); isBefore(reader, next); reader.skip(expected)) visit(field, 0);
    } else {
      reader.skip(expected);
      visit(field, 0);
    }
  }
}

function walkDelimited(reader: BinaryReader, field: DescField, visit: Visit): void {
  const end = endOfValue(reader);
  const isMap = field.fieldKind === "map";
  visit(field, field.message && !isMap ? 0 : end - reader.pos);
  while (isMap && isBefore(reader, end)) {
    const [number, wireType] = reader.tag();
    if (number === MAP_KEY) reader.skip(wireTypeOf(field.mapKey));
    else if (number !== MAP_VALUE) reader.skip(wireType, number);
    else if (field.message) walkFields(reader, endOfValue(reader), field.message, visit);
    else reader.skip(wireTypeOf(field.scalar));
  }
  if (field.message) walkFields(reader, end, field.message, visit);
  reader.pos = end;
}

/** An enum has no scalar type. */
function wireTypeOf(scalar: ScalarType | undefined): WireType {
  if (scalar === STRING || scalar === BYTES) return LengthDelimited;
  if (scalar === DOUBLE || scalar === FIXED64 || scalar === SFIXED64) return Bit64;
  return scalar === FLOAT || scalar === FIXED32 || scalar === SFIXED32 ? Bit32 : Varint;
}

function endOfValue(reader: BinaryReader): number {
  const end = reader.uint32() + reader.pos;
  if (end > reader.len) throw new RangeError("a field is longer than the message");
  return end;
}

function isBefore(reader: BinaryReader, end: number): boolean {
  if (reader.pos > end) throw new RangeError("a field is longer than what holds it");
  return reader.pos < end;
}
