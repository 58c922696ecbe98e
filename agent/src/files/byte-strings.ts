// A ByteString holds one byte in each character, so that it can name a file whose name is not UTF-8.
import type { ByteString } from "@guestwire/linux";

export function toText(bytes: ByteString): string {
  return Buffer.from(bytes, "latin1").toString();
}

/** ASCII text is already a valid ByteString, and needs no conversion. */
export function isAscii(text: string): boolean {
  return !/[\u0080-\uffff]/.test(text);
}

export function toByteString(text: string): ByteString {
  return isAscii(text) ? text : Buffer.from(text).toString("latin1");
}
