import { type DescField, type DescMessage, ScalarType } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { type Field, layoutOf } from "./layout.ts";

/** Told of one value. `bytes` is the length of a string, of bytes or of a map's entry, and otherwise 0. */
export type Visit = (field: DescField, bytes: number) => void;

/** Goes through the values that `decodeMessage` would make of `bytes`, and makes none of them. */
export function surveyMessage(schema: DescMessage, bytes: Uint8Array, visit: Visit): void {
  surveyFields(new BinaryReader(bytes), bytes.length, schema, visit);
}

function surveyFields(reader: BinaryReader, end: number, schema: DescMessage, visit: Visit): void {
  const { byNumber } = layoutOf(schema);
  while (reader.pos < end) {
    const [number, wireType] = reader.tag();
    const field = byNumber[number];
    if (!field) {
      reader.skip(wireType, number);
    } else if (field.kind === "map" || isDelimited(field)) {
      // Like the decoder, this goes by the schema and not by the wire type.
      const length = reader.uint32();
      const next = reader.pos + length;
      if (next > end) throw new RangeError(`${field.desc} is longer than what holds it`);
      const nested = field.kind !== "map" && field.message;
      visit(field.desc, nested ? 0 : length);
      if (nested) surveyFields(reader, next, nested, visit);
      else if (field.kind === "map") surveyEntry(reader, next, field, visit);
      else reader.pos = next;
    } else if (field.kind === "list" && wireType === WireType.LengthDelimited) {
      const next = reader.uint32() + reader.pos;
      while (reader.pos < next) surveyNumber(reader, field, visit);
      checkEnd(reader, next);
    } else {
      surveyNumber(reader, field, visit);
    }
  }
  checkEnd(reader, end);
}

function surveyEntry(reader: BinaryReader, end: number, field: Field, visit: Visit): void {
  while (reader.pos < end) {
    const [number, wireType] = reader.tag();
    if (number === 2 && field.message) surveyFields(reader, reader.uint32() + reader.pos, field.message, visit);
    else if (number === 1 || (number === 2 && isDelimited(field))) reader.skip(WireType.LengthDelimited);
    else reader.skip(wireType, number);
  }
  checkEnd(reader, end);
}

function surveyNumber(reader: BinaryReader, field: Field, visit: Visit): void {
  reader.skip(field.scalar === ScalarType.DOUBLE ? WireType.Bit64 : WireType.Varint);
  visit(field.desc, 0);
}

function isDelimited({ message, scalar }: Field): boolean {
  return message !== undefined || scalar === ScalarType.STRING || scalar === ScalarType.BYTES;
}

function checkEnd(reader: BinaryReader, end: number): void {
  if (reader.pos !== end) throw new RangeError("a field is longer than what holds it");
}
