const EMPTY = Buffer.alloc(0);

/** The bytes of a request that have come and have not been read yet. However small their pieces, they take one buffer. */
export class UnreadBytes {
  #bytes: Buffer = EMPTY;
  /** Where the bytes lie once they have been kept. */
  #store: Buffer | undefined;

  get length(): number {
    return this.#bytes.length;
  }

  /** If nothing is unread, `chunk` is not copied until `keep`. */
  add(chunk: Buffer): void {
    if (this.length === 0) this.#bytes = chunk;
    else this.#append(chunk);
  }

  /** Copies whatever still lies in the last chunk. */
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
