import { invalid } from "../error.ts";

const LONE_SURROGATE = /\p{Surrogate}/u;

/** Refuses a string that UTF-8 cannot hold, which an encoder would turn into U+FFFD without a word. */
export function checkWellFormed(field: string, text: string): void {
  const index = text.search(LONE_SURROGATE);
  if (index < 0) return;
  throw invalid(
    field,
    `has half of a surrogate pair at index ${index}, which UTF-8 cannot hold: give whole characters`,
  );
}

/** Reads UTF-8, with U+FFFD for what is not. A byte order mark is part of the text. */
export function newDecoder(): InstanceType<typeof TextDecoder> {
  return new TextDecoder("utf-8", { ignoreBOM: true });
}

export function decodeText(bytes: Uint8Array): string {
  return newDecoder().decode(bytes);
}
