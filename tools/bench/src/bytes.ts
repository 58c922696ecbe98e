import { MiB } from "./timing.ts";

/** Reads `chunks` to the end, and throws unless they are `block` repeated to `total` bytes. */
export async function checkBytes(chunks: AsyncIterable<Uint8Array>, block: Buffer, total: number): Promise<void> {
  let seen = 0;
  for await (const chunk of chunks) {
    for (let at = 0; at < chunk.length; ) {
      const offset = seen % block.length;
      const length = Math.min(chunk.length - at, block.length - offset);
      if (block.compare(chunk, at, at + length, offset, offset + length) !== 0) {
        throw new Error(`the bytes are wrong after ${seen}`);
      }
      at += length;
      seen += length;
    }
  }
  if (seen !== total) throw new Error(`${seen} bytes came, and ${total} were due`);
}

/** Yields `block` repeated to `total` bytes, in pieces of the size that a caller would read from a file. */
export function* repeat(block: Buffer, total: number, pieceBytes = MiB / 4): Generator<Buffer> {
  for (let sent = 0; sent < total; ) {
    const offset = sent % block.length;
    const piece = block.subarray(offset, offset + Math.min(pieceBytes, total - sent));
    sent += piece.length;
    yield piece;
  }
}

export function sizeText(bytes: number): string {
  return bytes >= 1024 * MiB ? `${bytes / 1024 / MiB} GiB` : `${bytes / MiB} MiB`;
}
