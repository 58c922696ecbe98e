import { brotliDecompressSync, gunzipSync } from "node:zlib";
import { errnoOf, Fault, messageOf } from "../../fault.ts";
import { type Meter, SMALL_BYTES } from "../metering/meter.ts";

const METHODS = new Map([
  ["gzip", gunzipSync],
  ["br", brotliDecompressSync],
]);

export type Decompress = (bytes: Buffer, meter: Meter, maxBytes: number) => Promise<Buffer>;

/**
 * Returns a decompressor, or undefined for an unknown encoding. The decompressed size cannot be known in advance, so it
 * tries with a small output limit and then with larger ones, and reserves the memory before each attempt. An attempt is
 * synchronous, so that only one decompressor's window exists at any time.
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
        // With a chunk size above the output limit, zlib returns its single chunk without copying it.
        return method(bytes, { maxOutputLength: room, chunkSize: room + 64 });
      } catch (error) {
        if (errnoOf(error) || !(error instanceof RangeError))
          throw new Fault("INVALID_ARGUMENT", `the request is not valid ${name}: ${messageOf(error)}`);
        meter.checkSize(room + 1);
      }
    }
  };
}
