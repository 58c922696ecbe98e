const SMALL_BYTES = 1024;
const MAX_SMALL_PARTS = 1024;

export function join(parts: readonly Uint8Array[], length: number): Uint8Array {
  const [first] = parts;
  if (first && first.length >= length) return first.subarray(0, length);
  const whole = new Uint8Array(length);
  let at = 0;
  for (const part of parts) {
    if (at >= length) break;
    whole.set(part.subarray(0, length - at), at);
    at += part.length;
  }
  return whole;
}

/** Bytes as they arrived. They are copied only when a read spans two arrivals. */
export class ByteQueue {
  length = 0;
  #parts: Uint8Array[] = [];
  #lately = { parts: 0, bytes: 0 };

  push(bytes: Uint8Array): void {
    if (bytes.length === 0) return;
    this.#parts.push(bytes);
    this.length += bytes.length;
    // A peer that sends a byte at a time would otherwise cost an object for each.
    const lately = this.#lately;
    lately.bytes += bytes.length;
    if (++lately.parts < MAX_SMALL_PARTS) return;
    if (lately.bytes < MAX_SMALL_PARTS * SMALL_BYTES) {
      this.#parts.push(join(this.#parts.splice(-lately.parts), lately.bytes));
    }
    this.#lately = { parts: 0, bytes: 0 };
  }

  peek(length: number): Uint8Array {
    return join(this.#parts, length);
  }

  take(length: number): Uint8Array {
    const bytes = this.peek(length);
    this.skip(length);
    return bytes;
  }

  /** Up to `max` bytes, without copying. */
  takeSome(max: number): Uint8Array {
    return this.take(Math.min(max, this.#parts[0]?.length ?? 0));
  }

  skip(length: number): void {
    this.length -= length;
    this.#lately.parts = this.#lately.bytes = 0;
    let left = length;
    let used = 0;
    for (const part of this.#parts) {
      if (part.length > left) {
        this.#parts[used] = part.subarray(left);
        break;
      }
      left -= part.length;
      used++;
    }
    this.#parts.splice(0, used);
  }
}
