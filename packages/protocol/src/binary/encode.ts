import { type DescMessage, type MessageInitShape, ScalarType } from "@bufbuild/protobuf";
import { WireType } from "@bufbuild/protobuf/wire";
import { type Field, layoutOf } from "./layout.ts";
import { Writer } from "./writer.ts";

type Properties = Record<string, unknown>;

/** As `toBinary(schema, create(schema, init))`. Throws for a value that its field cannot hold. */
export function encodeMessage<Desc extends DescMessage>(schema: Desc, init: MessageInitShape<Desc>): Uint8Array {
  const writer = new Writer();
  writeFields(writer, schema, init as Properties);
  return writer.finish();
}

function writeFields(writer: Writer, schema: DescMessage, message: Properties): void {
  for (const field of layoutOf(schema).fields) {
    const value = field.oneof ? chosen(field, message[field.oneof]) : message[field.name];
    if (value === undefined || value === null) continue;
    if (field.kind === "list") writeList(writer, field, value);
    else if (field.kind === "map") writeMap(writer, field, value as Properties);
    else if (field.explicit || !isZero(field, value)) writeField(writer, field.number, field, value);
  }
}

function chosen(field: Field, oneof: unknown): unknown {
  const choice = oneof as { case?: string; value?: unknown } | undefined;
  return choice?.case === field.name ? choice.value : undefined;
}

function isZero(field: Field, value: unknown): boolean {
  if (field.scalar === ScalarType.BYTES) return value instanceof Uint8Array && value.length === 0;
  if (field.scalar === ScalarType.STRING) return value === "";
  return value === false || value === 0n || value === 0;
}

function writeList(writer: Writer, field: Field, items: unknown): void {
  if (!Array.isArray(items)) throw unfit(field, items);
  if (wireTypeOf(field) === WireType.LengthDelimited) {
    for (const item of items) writeField(writer, field.number, field, item);
  } else if (items.length > 0) {
    writer.varint(field.number * 8 + WireType.LengthDelimited);
    const start = writer.open();
    for (const item of items) writeValue(writer, field, item);
    writer.close(start);
  }
}

function writeMap(writer: Writer, field: Field, map: Properties): void {
  for (const key of Object.keys(map)) {
    writer.varint(field.number * 8 + WireType.LengthDelimited);
    const start = writer.open();
    writer.varint(8 + WireType.LengthDelimited);
    writer.string(key);
    writeField(writer, 2, field, map[key]);
    writer.close(start);
  }
}

function writeField(writer: Writer, number: number, field: Field, value: unknown): void {
  writer.varint(number * 8 + wireTypeOf(field));
  writeValue(writer, field, value);
}

function wireTypeOf({ message, scalar }: Field): WireType {
  if (message || scalar === ScalarType.STRING || scalar === ScalarType.BYTES) return WireType.LengthDelimited;
  return scalar === ScalarType.DOUBLE ? WireType.Bit64 : WireType.Varint;
}

function writeValue(writer: Writer, field: Field, value: unknown): void {
  const { message, scalar } = field;
  if (message) {
    const start = writer.open();
    writeFields(writer, message, value as Properties);
    writer.close(start);
  } else if (scalar === ScalarType.STRING) writer.string(String(value));
  else if (scalar === ScalarType.BYTES && ArrayBuffer.isView(value)) writer.bytes(value as Uint8Array);
  else if (scalar === ScalarType.BOOL) writer.varint(value ? 1 : 0);
  else if (scalar === ScalarType.DOUBLE && typeof value === "number") writer.double(value);
  else if (!fitsInteger(scalar, value)) throw unfit(field, value);
  else if (typeof value === "number" && value >= 0) writer.varint(value);
  else writer.varint64(BigInt(value));
}

function fitsInteger(scalar: ScalarType, value: unknown): value is number | bigint {
  if (typeof value === "number") {
    return scalar === ScalarType.UINT32 ? value >>> 0 === value : scalar === ScalarType.INT32 && (value | 0) === value;
  }
  if (typeof value !== "bigint") return false;
  if (scalar === ScalarType.UINT64) return BigInt.asUintN(64, value) === value;
  return scalar === ScalarType.INT64 && BigInt.asIntN(64, value) === value;
}

function unfit({ desc }: Field, value: unknown): Error {
  return new Error(`${desc} cannot hold the ${typeof value} ${String(value).slice(0, 100)}`);
}
