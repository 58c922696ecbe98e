import type { DescMessage } from "@bufbuild/protobuf";
import { walkMessage } from "@guestwire/protocol";
import { brokenAnswer } from "./failures.ts";

// Two bytes can encode an empty record that takes hundreds of bytes in memory, so a limit on the size is not enough.
const MAX_DECODED_FIELDS = 2_000_000;
const ALWAYS_SAFE_BYTES = 64 * 1024;

/** Refuses a message that would take too much memory once it is decoded. */
export function checkFieldCount(schema: DescMessage, bytes: Uint8Array): void {
  if (bytes.length <= ALWAYS_SAFE_BYTES) return;
  let left = MAX_DECODED_FIELDS;
  try {
    walkMessage(schema, bytes, (field) => {
      left -= 1 + (field.message?.fields.length ?? 0);
      if (left < 0) throw new Error(`it has over ${MAX_DECODED_FIELDS} fields`);
    });
  } catch (cause) {
    throw unreadable(schema, cause);
  }
}

export function unreadable(schema: DescMessage, cause: unknown): Error {
  return brokenAnswer(`its ${schema.name} cannot be read (${(cause as Error).message})`, cause);
}
