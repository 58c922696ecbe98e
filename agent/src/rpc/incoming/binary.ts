import { type DescField, type DescMessage, fromBinary, ScalarType } from "@bufbuild/protobuf";
import { walkMessage } from "@guestwire/protocol";
import { Fault, messageOf } from "../../fault.ts";
import { BUFFER_BYTES, checkItems, type Decoder, MAP_ENTRY_BYTES, messageBytes, VALUE_BYTES } from "./decoding.ts";

/** Measures a binary request before it is decoded. Unknown fields are dropped, and cost nothing. */
export const binaryDecoder: Decoder = (schema, bytes, limits, borrowed) => {
  // A view keeps its whole buffer alive. So a `bytes` field that the handler may keep is copied, unless it fills most
  // of the buffer.
  const copyBelow = borrowed ? 0 : (bytes.buffer.byteLength * 7) / 8;
  let madeBytes = messageBytes(schema);
  let hasCopies = false;
  let hasViews = borrowed;
  let counts: Map<DescField, number> | undefined;
  const visit = (field: DescField, length: number): void => {
    if (field.fieldKind === "list" || field.fieldKind === "map") {
      counts ??= new Map();
      const count = (counts.get(field) ?? 0) + 1;
      counts.set(field, count);
      checkItems(field, count, limits);
    }
    if (field.fieldKind === "map") madeBytes += MAP_ENTRY_BYTES;
    if (field.message) {
      madeBytes += messageBytes(field.message) + 2 * length;
    } else if (field.scalar !== ScalarType.BYTES) {
      // A single character outside Latin-1 makes V8 store the whole string with two bytes for each character.
      madeBytes += VALUE_BYTES + 2 * length;
    } else if (length < copyBelow) {
      madeBytes += BUFFER_BYTES + length;
      hasCopies = true;
    } else {
      madeBytes += BUFFER_BYTES;
      hasViews = true;
    }
  };
  orMalformed(schema, () => walkMessage(schema, bytes, visit));
  return {
    peakBytes: bytes.length + madeBytes,
    keptBytes: (hasViews ? bytes.length : 0) + madeBytes,
    decode: () => {
      const message = orMalformed(schema, () => fromBinary(schema, bytes, { readUnknownFields: false }));
      if (hasCopies) copyViews(message, bytes.buffer, copyBelow);
      return message;
    },
  };
};

function copyViews(holder: object, buffer: ArrayBufferLike, shorterThan: number): void {
  const properties = holder as Record<string, unknown>;
  for (const name of Object.keys(properties)) {
    const value = properties[name];
    if (value instanceof Uint8Array) {
      if (value.buffer !== buffer || value.length >= shorterThan) continue;
      const copy = Buffer.allocUnsafeSlow(value.length);
      copy.set(value);
      properties[name] = copy;
    } else if (typeof value === "object" && value !== null) {
      copyViews(value, buffer, shorterThan);
    }
  }
}

function orMalformed<T>(schema: DescMessage, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (error instanceof Fault) throw error;
    throw new Fault("PROTOCOL_ERROR", `the request is not a ${schema.typeName}: ${messageOf(error)}`);
  }
}
