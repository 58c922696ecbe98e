import { brotliDecompressSync, gunzipSync } from "node:zlib";
import { errnoOf, Fault, messageOf } from "../../fault.ts";
import { type Meter, SMALL_BYTES } from "../metering/meter.ts";

const METHODS = new Map([
  ["gzip", gunzipSync],
  ["br", brotliDecompressSync],
]);

export type Decompress = (bytes: Buffer, meter: Meter, maxBytes: number) => Promise<Buffer>;

/**
 * Nothing says truly how large a message will be, so it is tried in a small room and then in larger ones, each of
 * which is reserved first. A try runs without a break, so that only one decompressor has its window at any time.
 */
export function decompressorFor(name: string): Decompress | undefined {
  const method = METHODS.get(name);
  if (!method) return undefined;
  return async (bytes, meter, maxBytes) => {
    for (let wanted = Math.max(SMALL_BYTES / 4, 2 * bytes.length); ; wanted *= 4) {
      const room = Math.min(wanted, maxBytes);
      meter.shrinkMessage(bytes.length);
      await meter.reserveMessage(bytes.length + room, 0);
      try {
        // One chunk that the output cannot fill is returned with no copy.
        return method(bytes, { maxOutputLength: room, chunkSize: room + 64 });
      } catch (error) {
        if (errnoOf(error) || !(error instanceof RangeError))
          throw new Fault("INVALID_ARGUMENT", `the request is not valid ${name}: ${messageOf(error)}`);
        meter.checkSize(room + 1);
      }
    }
  };
}
