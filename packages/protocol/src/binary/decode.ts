import { type DescMessage, type MessageShape, ScalarType } from "@bufbuild/protobuf";
import { scalarZeroValue } from "@bufbuild/protobuf/reflect";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { type Field, layoutOf } from "./layout.ts";

type Properties = Record<string, unknown>;

/** As `fromBinary` with unknown fields dropped. Bytes in the result are views of `bytes`. */
export function decodeMessage<Desc extends DescMessage>(schema: Desc, bytes: Uint8Array): MessageShape<Desc> {
  return readFields(new BinaryReader(bytes), bytes.length, schema, emptyMessage(schema)) as MessageShape<Desc>;
}

function emptyMessage(schema: DescMessage): Properties {
  const { empty, lists, maps, oneofs } = layoutOf(schema);
  const message: Properties = { ...empty };
  for (const name of lists) message[name] = [];
  for (const name of maps) message[name] = {};
  for (const name of oneofs) message[name] = { case: undefined };
  return message;
}

function readFields(reader: BinaryReader, end: number, schema: DescMessage, message: Properties): Properties {
  const { byNumber } = layoutOf(schema);
  while (reader.pos < end) {
    const [number, wireType] = reader.tag();
    const field = byNumber[number];
    if (!field) {
      reader.skip(wireType, number);
    } else if (field.kind === "list") {
      readItems(reader, field, wireType, message[field.name] as unknown[]);
    } else if (field.kind === "map") {
      readEntry(reader, field, message[field.name] as Properties);
    } else if (field.oneof) {
      const before = message[field.oneof] as { case: string; value: unknown };
      const value = readValue(reader, field, before.case === field.name ? before.value : undefined);
      message[field.oneof] = { case: field.name, value };
    } else {
      message[field.name] = readValue(reader, field, field.message && message[field.name]);
    }
  }
  return message;
}

function readItems(reader: BinaryReader, field: Field, wireType: WireType, items: unknown[]): void {
  const packable = !field.message && field.scalar !== ScalarType.STRING && field.scalar !== ScalarType.BYTES;
  if (!packable || wireType !== WireType.LengthDelimited) items.push(readValue(reader, field));
  else for (const end = reader.uint32() + reader.pos; reader.pos < end; ) items.push(readValue(reader, field));
}

function readEntry(reader: BinaryReader, field: Field, map: Properties): void {
  let key = "";
  let value: unknown;
  for (const end = reader.uint32() + reader.pos; reader.pos < end; ) {
    const [number, wireType] = reader.tag();
    if (number === 1) key = reader.string(true);
    else if (number === 2) value = readValue(reader, field);
    else reader.skip(wireType, number);
  }
  value ??= field.message ? emptyMessage(field.message) : scalarZeroValue(field.scalar, false);
  // Assigning would take the key "__proto__" for the prototype.
  Object.defineProperty(map, key, { value, enumerable: true, writable: true, configurable: true });
}

/** A message that comes twice is merged into the `earlier` one. */
function readValue(reader: BinaryReader, field: Field, earlier?: unknown): unknown {
  if (field.message) {
    const end = reader.uint32() + reader.pos;
    return readFields(reader, end, field.message, (earlier as Properties) ?? emptyMessage(field.message));
  }
  switch (field.scalar) {
    case ScalarType.STRING:
      return reader.string(true);
    case ScalarType.BYTES:
      return reader.bytes();
    case ScalarType.BOOL:
      return reader.bool();
    case ScalarType.UINT32:
      return reader.uint32();
    case ScalarType.INT32:
      return reader.int32();
    case ScalarType.UINT64:
      return reader.uint64();
    case ScalarType.INT64:
      return reader.int64();
    case ScalarType.DOUBLE:
      return reader.double();
    default:
      throw new Error(`${field.desc} has a type that is not provided for`);
  }
}
