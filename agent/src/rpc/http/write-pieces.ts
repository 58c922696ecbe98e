import type { WriteScheduler } from "@guestwire/transport/node-workarounds";
import { BASE64_PIECE_BYTES } from "../answers/pieces.ts";
import type { Meter } from "../metering/meter.ts";

/** Views cost no memory, but a caller's reading is seen only a batch at a time. */
export const VIEW_BATCH_BYTES = 256 * 1024;
/** A write of up to this size takes no turn. */
const SMALL_WRITE_BYTES = 16 * 1024;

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
export function writePieces(sink: PieceSink, all: Pieces, meter: Meter, turns?: WriteScheduler): Promise<boolean> {
  const rest = slices(all.pieces, all.batchBytes);
  let leftBytes = all.length;
  return new Promise((resolve) => {
    const writeNext = (): void => {
      if (leftBytes === 0) resolve(true);
      else if (turns && leftBytes > SMALL_WRITE_BYTES) turns.take(writeBatch);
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

/** Never an empty one: after that, node:http2 frees the pieces before it while they are still being sent. */
function* slices(pieces: Iterable<Uint8Array>, maxBytes: number): Iterator<Uint8Array> {
  const size = Math.max(maxBytes, BASE64_PIECE_BYTES);
  for (const piece of pieces) for (let at = 0; at < piece.length; at += size) yield piece.subarray(at, at + size);
}
