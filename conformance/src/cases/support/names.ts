/**
 * File names in byte order, with each byte written as one character. They are chosen so that every wrong sort gives a
 * different order: by locale, by number, by signed bytes, by UTF-16 (U+FF5E against an emoji), or after decoding, which
 * turns the last two into U+FFFD.
 */
export const UNSORTABLE_NAMES = ["10", "9", "B", "_", "a", "\xef\xbd\x9e", "\xf0\x9f\x98\x80", "\xfe", "\xff"];

/** A script that makes an empty file of each of those names. */
export const MAKE_UNSORTABLE_NAMES = String.raw`printf '\376\na\n9\n\360\237\230\200\n_\n\377\nB\n\357\275\236\n10\n' |
  while read -r name; do : > "$name"; done`;

/** A name that came in a text field or in its `_bytes` field, each byte as one character. */
export function latin1Of(text: string, bytes: Uint8Array): string {
  return (bytes.length > 0 ? Buffer.from(bytes) : Buffer.from(text)).toString("latin1");
}
