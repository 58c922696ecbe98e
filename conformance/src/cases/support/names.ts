/**
 * Names in the order of their bytes, each byte as one character. Any other order differs: that of a locale, of numbers,
 * of signed bytes, of UTF-16 (U+FF5E and an emoji), and of text in which the last two are both U+FFFD.
 */
export const UNSORTABLE_NAMES = ["10", "9", "B", "_", "a", "\xef\xbd\x9e", "\xf0\x9f\x98\x80", "\xfe", "\xff"];

/** A script that makes an empty file of each of those names. */
export const MAKE_UNSORTABLE_NAMES = String.raw`printf '\376\na\n9\n\360\237\230\200\n_\n\377\nB\n\357\275\236\n10\n' |
  while read -r name; do : > "$name"; done`;

/** A name that came in a text field or in its `_bytes` field, each byte as one character. */
export function latin1Of(text: string, bytes: Uint8Array): string {
  return (bytes.length > 0 ? Buffer.from(bytes) : Buffer.from(text)).toString("latin1");
}
