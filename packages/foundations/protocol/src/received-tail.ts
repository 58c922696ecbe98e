/** The most that `ReceivedTail.bytes` may be. */
export const MAX_TAIL_BYTES = 4096;

const FNV_OFFSET_BASIS = 0x811c9dc5;
const FNV_PRIME = 0x01000193;

/**
 * The hash in `ReceivedTail.fnv1a`. FNV-1a is used because a browser's own hashes are asynchronous, and are missing on
 * pages that are not served securely.
 */
export function fnv1a(pieces: readonly Uint8Array[]): number {
  let hash = FNV_OFFSET_BASIS;
  for (const piece of pieces) for (const byte of piece) hash = Math.imul(hash ^ byte, FNV_PRIME);
  return hash >>> 0;
}
