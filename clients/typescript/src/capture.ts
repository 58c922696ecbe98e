import type { Cut } from "./api/records.ts";
import { join } from "./convert/bytes.ts";

/** Keeps the head and the tail of a stream, half of `maxBytes` each. */
export class Capture {
  /** The number of bytes added so far, including those that were dropped. */
  total = 0;
  /** The head, followed by the tail as a ring buffer. It grows on demand, up to `maxBytes`. */
  #kept = new Uint8Array();
  readonly #headBytes: number;

  constructor(private readonly maxBytes: number) {
    this.#headBytes = Math.ceil(maxBytes / 2);
  }

  add(bytes: Uint8Array): void {
    const end = this.total + bytes.length;
    this.#grow(Math.min(end, this.maxBytes));
    for (let rest = bytes; rest.length > 0; ) {
      const at = this.#positionOf(this.total);
      const part = rest.subarray(0, this.maxBytes - at);
      // A limit of 0 or 1 leaves no room for a tail.
      if (part.length === 0) break;
      this.#kept.set(part, at);
      this.total += part.length;
      rest = rest.subarray(part.length);
    }
    this.total = end;
  }

  /** Returns the whole stream if it fits in `bytes`. Otherwise returns its head and tail, `bytes` long together. */
  excerpt(bytes = this.maxBytes): { bytes: Uint8Array; cut: Cut | null } {
    const kept = this.#kept;
    if (this.total <= bytes) return { bytes: kept.slice(0, this.total), cut: null };
    const headBytes = Math.ceil(bytes / 2);
    const tailBytes = bytes - headBytes;
    const tailStart = this.#positionOf(this.total - tailBytes);
    const parts = [kept.slice(0, headBytes), kept.subarray(tailStart), kept.subarray(this.#headBytes, tailStart)];
    return { bytes: join(parts, bytes), cut: { offset: headBytes, bytes: this.total - bytes } };
  }

  #positionOf(offset: number): number {
    const head = this.#headBytes;
    return offset < head ? offset : head + ((offset - head) % (this.maxBytes - head || 1));
  }

  #grow(bytes: number): void {
    if (bytes <= this.#kept.length) return;
    const larger = new Uint8Array(Math.min(Math.max(bytes, 2 * this.#kept.length), this.maxBytes));
    larger.set(this.#kept);
    this.#kept = larger;
  }
}
