// Each message of a stream is sent in an envelope. It is the same in frames, Connect, gRPC and gRPC-Web.

/** The header before each message: one byte of flags, and the message's length as 4 big-endian bytes. */
export const MESSAGE_HEADER_BYTES = 5;

/** The length of a message that is held as several buffers. */
export function lengthOf(pieces: readonly Uint8Array[]): number {
  let bytes = 0;
  for (const piece of pieces) bytes += piece.length;
  return bytes;
}
