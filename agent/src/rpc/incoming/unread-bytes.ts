const EMPTY = Buffer.alloc(0);

/**
 * The bytes of a request that have arrived but have not been consumed. They are kept in one buffer, however small the
 * chunks were.
 */
export class UnreadBytes {
  #bytes: Buffer = EMPTY;
  /** The buffer that holds the bytes, once they have been copied out of the caller's chunk. */
  #store: Buffer | undefined;

  get length(): number {
    return this.#bytes.length;
  }

  /** Adds a chunk. If nothing else is unread, the chunk is not copied until `keep` is called. */
  add(chunk: Buffer): void {
    if (this.length === 0) this.#bytes = chunk;
    else this.#append(chunk);
  }

  /** Copies any bytes that still lie in the last chunk, so that the chunk's buffer can be reused. */
  keep(): void {
    if (this.length > 0 && !this.#store) this.#append(EMPTY);
  }

  take(maxBytes: number): Buffer {
    const bytes = this.#bytes;
    if (bytes.length > maxBytes) {
      this.#bytes = bytes.subarray(maxBytes);
      return bytes.subarray(0, maxBytes);
    }
    this.#bytes = EMPTY;
    this.#store = undefined;
    return bytes;
  }

  #append(chunk: Buffer): void {
    const length = this.length + chunk.length;
    let start = this.#store ? this.#bytes.byteOffset : 0;
    if (!this.#store || start + length > this.#store.length) {
      this.#store = Buffer.allocUnsafeSlow(length + (length >> 2));
      this.#store.set(this.#bytes);
      start = 0;
    }
    this.#store.set(chunk, start + this.length);
    this.#bytes = this.#store.subarray(start, start + length);
  }
}
