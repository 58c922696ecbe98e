import type { WriteScheduler } from "@guestwire/transport/node-workarounds";
import { BASE64_PIECE_BYTES } from "../answers/pieces.ts";
import type { Meter } from "../metering/meter.ts";

/**
 * The batch size for buffers that exist already. Larger batches would cost no memory, but the meter sees the caller's
 * progress only once for each batch.
 */
export const VIEW_BATCH_BYTES = 256 * 1024;
/** A write up to this size bypasses the `WriteScheduler`. */
const SMALL_WRITE_BYTES = 16 * 1024;

/** A sequence of buffers that may be produced lazily, and whose total length is known in advance. */
export interface Pieces {
  length: number;
  pieces: Iterable<Uint8Array>;
  /** About how much to write at a time. */
  batchBytes: number;
}

/** A Node stream or HTTP response. */
interface PieceSink {
  cork(): void;
  uncork(): void;
  write(bytes: Uint8Array, written: (error?: Error | null) => void): unknown;
}

/**
 * Writes the pieces in batches, and starts each batch only after the previous one has been sent. Resolves to whether
 * all were written. Node reports no error for a write that a reset has cut off, so the meter is checked too.
 */
export function writePieces(sink: PieceSink, all: Pieces, meter: Meter, scheduler?: WriteScheduler): Promise<boolean> {
  const rest = slices(all.pieces, all.batchBytes);
  let leftBytes = all.length;
  return new Promise((resolve) => {
    const writeNext = (): void => {
      if (leftBytes === 0) resolve(true);
      else if (scheduler && leftBytes > SMALL_WRITE_BYTES) scheduler.take(writeBatch);
      else writeBatch();
    };
    const writeBatch = (endTurn?: () => void): void => {
      let bytes = 0;
      let pending = 0;
      const written = (error?: Error | null): void => {
        if (error || meter.closed) {
          endTurn?.();
          resolve(false);
        } else if (--pending === 0) {
          endTurn?.();
          leftBytes -= bytes;
          meter.written(bytes);
          writeNext();
        }
      };
      if (meter.closed) {
        written();
        return;
      }
      sink.cork();
      for (let next = rest.next(); !next.done; next = rest.next()) {
        bytes += next.value.length;
        pending++;
        sink.write(next.value, written);
        if (bytes >= all.batchBytes) break;
      }
      sink.uncork();
    };
    writeNext();
  });
}

/**
 * Cuts the pieces into slices, and never yields an empty one. After an empty write, node:http2 frees the preceding
 * buffers while they are still being sent.
 */
function* slices(pieces: Iterable<Uint8Array>, maxBytes: number): Iterator<Uint8Array> {
  const size = Math.max(maxBytes, BASE64_PIECE_BYTES);
  for (const piece of pieces) for (let at = 0; at < piece.length; at += size) yield piece.subarray(at, at + size);
}
