import type { Cut } from "@guestwire/client";

/** Keeps the head and the tail of a stream, half of `maxBytes` each. */
export class Capture {
  /** The head, and after it the tail as a ring. */
  readonly #kept: Buffer;
  readonly #headBytes: number;
  #total = 0;

  constructor(maxBytes: number) {
    // The system supplies only the pages that get written.
    this.#kept = Buffer.allocUnsafeSlow(maxBytes);
    this.#headBytes = Math.floor(maxBytes / 2);
  }

  add(bytes: Uint8Array): void {
    for (let rest = bytes; rest.length > 0; ) {
      const at = this.#position();
      const part = rest.subarray(0, this.#kept.length - at);
      this.#kept.set(part, at);
      this.#total += part.length;
      rest = rest.subarray(part.length);
    }
  }

  get cut(): Cut | null {
    const missing = this.#total - this.#kept.length;
    return missing > 0 ? { offset: this.#headBytes, bytes: missing } : null;
  }

  get bytes(): Buffer {
    const [kept, head, oldest] = [this.#kept, this.#headBytes, this.#position()];
    if (this.cut === null) return kept.subarray(0, this.#total);
    return Buffer.concat([kept.subarray(0, head), kept.subarray(oldest), kept.subarray(head, oldest)]);
  }

  #position(): number {
    const head = this.#headBytes;
    return this.#total < head ? this.#total : head + ((this.#total - head) % (this.#kept.length - head));
  }
}
