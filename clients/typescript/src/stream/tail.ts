import { fnv1a, MAX_TAIL_BYTES } from "@guestwire/protocol";
import type { OutputEvent } from "../api/records.ts";

/** The last bytes that a stream has brought. A backend that has gone back to a snapshot may have others in their place. */
export class Tail {
  /** The bytes lie at its end. */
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
