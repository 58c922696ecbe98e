import { fnv1a, MAX_TAIL_BYTES } from "@guestwire/protocol";
import type { OutputEvent } from "../api/records.ts";

/**
 * The last bytes of output that have arrived. A new stream sends their hash. A backend that was restored from a
 * snapshot may have other bytes at that place in its log, and then refuses the stream.
 */
export class ReceivedTail {
  /** The tail is the last `#bytes` bytes of this buffer. */
  #buffer: Uint8Array | undefined;
  #bytes = 0;

  /** For `StreamRequest.received_tail`. */
  get summary(): { bytes: number; fnv1a: number } | undefined {
    if (!this.#buffer || this.#bytes === 0) return undefined;
    return { bytes: this.#bytes, fnv1a: fnv1a([this.#buffer.subarray(-this.#bytes)]) };
  }

  add(event: OutputEvent): void {
    if (event.stream === "gap") {
      this.#bytes = 0;
      return;
    }
    const last = event.bytes.subarray(-MAX_TAIL_BYTES);
    this.#buffer ??= new Uint8Array(MAX_TAIL_BYTES);
    this.#buffer.copyWithin(0, last.length).set(last, MAX_TAIL_BYTES - last.length);
    this.#bytes = Math.min(this.#bytes + last.length, MAX_TAIL_BYTES);
  }
}
