/** Bytes that are not UTF-8 show as U+FFFD. */
export function toText(bytes: Uint8Array): string {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString();
}

/** Leaves out a last character that is not whole yet, for the next read to begin with. */
export function wholeCharacters(bytes: Uint8Array): Uint8Array {
  const decoder = new TextDecoder();
  decoder.decode(bytes.subarray(-3), { stream: true });
  return decoder.decode() === ""
    ? bytes
    : bytes.subarray(
        0,
        bytes.findLastIndex((byte) => byte >= 0xc0),
      );
}
