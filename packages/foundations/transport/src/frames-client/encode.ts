import {
  create,
  type DescField,
  type DescMessage,
  type MessageInitShape,
  ScalarType,
  toBinary,
} from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { lengthOf } from "../calls/envelope.ts";
import { messageHeader } from "../frames/format.ts";

const BULK_BYTES = 8 * 1024;

type Fields = Record<string, unknown>;
type Oneof = { case: string | undefined; value?: unknown } | undefined;

/**
 * Encodes a request message, with its header, as a list of buffers. Bulk data stays a buffer of its own, because
 * `toBinary` would copy it three times.
 */
export function encodeRequest(schema: DescMessage, init: MessageInitShape<DescMessage>): Uint8Array[] {
  const pieces = encodeBulk(schema, init as Fields) ?? [toBinary(schema, create(schema, init))];
  return [messageHeader(lengthOf(pieces)), ...pieces];
}

/**
 * Protobuf allows fields in any order, so the field that holds bulk data is encoded last. Returns undefined if the
 * message has no such field.
 */
function encodeBulk(schema: DescMessage, init: Fields): Uint8Array[] | undefined {
  for (const field of fieldsThatMayBeBulk(schema)) {
    const name = field.oneof?.localName ?? field.localName;
    const chosen = init[name] as Oneof;
    const value = field.oneof ? chosen?.case === field.localName && chosen.value : init[name];
    if (!value) continue;
    const bulk = field.message
      ? encodeBulk(field.message, value as Fields)
      : (value as Uint8Array).length >= BULK_BYTES && [value as Uint8Array];
    if (!bulk) continue;
    const others = toBinary(schema, create(schema, { ...init, $typeName: undefined, [name]: undefined }));
    const prefix = new BinaryWriter().tag(field.number, WireType.LengthDelimited).uint32(lengthOf(bulk)).finish();
    return [others, prefix, ...bulk];
  }
  return undefined;
}

const candidates = new Map<DescMessage, DescField[]>();

function fieldsThatMayBeBulk(schema: DescMessage): DescField[] {
  let fields = candidates.get(schema);
  if (!fields) {
    const isBytes = (field: DescField): boolean => field.fieldKind === "scalar" && field.scalar === ScalarType.BYTES;
    const holdsBytes = (field: DescField): boolean =>
      field.fieldKind === "message" && field.message.fields.some(isBytes);
    fields = schema.fields.filter((field) => isBytes(field) || holdsBytes(field));
    candidates.set(schema, fields);
  }
  return fields;
}
