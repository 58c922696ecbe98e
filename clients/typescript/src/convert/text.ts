import { invalid } from "../error.ts";

const LONE_SURROGATE = /\p{Surrogate}/u;

/** Rejects a string with a lone surrogate, which an encoder would silently turn into U+FFFD. */
export function checkWellFormed(field: string, text: string): void {
  const index = text.search(LONE_SURROGATE);
  if (index < 0) return;
  throw invalid(
    field,
    `has half of a surrogate pair at index ${index}, which UTF-8 cannot hold: give whole characters`,
  );
}

/** Returns a UTF-8 decoder that replaces invalid bytes with U+FFFD and keeps a byte order mark. */
export function newDecoder(): InstanceType<typeof TextDecoder> {
  return new TextDecoder("utf-8", { ignoreBOM: true });
}

export function decodeText(bytes: Uint8Array): string {
  return newDecoder().decode(bytes);
}
