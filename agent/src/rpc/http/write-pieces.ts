import { BASE64_PIECE_BYTES } from "../answers/pieces.ts";
import type { Meter } from "../metering/meter.ts";

/** Views cost no memory, but a caller's reading is seen only a batch at a time. */
export const VIEW_BATCH_BYTES = 256 * 1024;

/** Bytes that are made as they are sent. Their number is known beforehand. */
export interface Pieces {
  length: number;
  pieces: Iterable<Uint8Array>;
  /** About how much to write at a time. */
  batchBytes: number;
}

/** A stream or a response of Node's. */
interface PieceSink {
  cork(): void;
  uncork(): void;
  write(bytes: Uint8Array, written: (error?: Error | null) => void): unknown;
}

/**
 * Writes a batch of pieces at a time, and the next once that has left. Resolves to whether all were written. Node
 * reports no error for a write that a reset has cut off, so the meter is asked too.
 */
export function writePieces(sink: PieceSink, { pieces, batchBytes }: Pieces, meter: Meter): Promise<boolean> {
  const rest = slices(pieces, batchBytes);
  return new Promise((resolve) => {
    const writeBatch = (): void => {
      let bytes = 0;
      let pending = 0;
      const written = (error?: Error | null): void => {
        if (error || meter.closed) {
          resolve(false);
        } else if (--pending === 0) {
          meter.written(bytes);
          writeBatch();
        }
      };
      sink.cork();
      for (let next = rest.next(); !next.done; next = rest.next()) {
        bytes += next.value.length;
        pending++;
        sink.write(next.value, written);
        if (bytes >= batchBytes) break;
      }
      sink.uncork();
      if (bytes === 0) resolve(true);
    };
    if (meter.closed) resolve(false);
    else writeBatch();
  });
}

/** Never an empty one: after that, node:http2 frees the pieces before it while they are still being sent. */
function* slices(pieces: Iterable<Uint8Array>, maxBytes: number): Iterator<Uint8Array> {
  const size = Math.max(maxBytes, BASE64_PIECE_BYTES);
  for (const piece of pieces) for (let at = 0; at < piece.length; at += size) yield piece.subarray(at, at + size);
}
