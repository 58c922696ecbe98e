export interface Excerpt {
  views: Buffer[];
  /** Where in `views` bytes are missing, and how many. */
  cut: { offset: number; bytes: number } | undefined;
}

/** The first and the last bytes of one stream, in a buffer whose second half is a ring. */
export class HeadAndTail {
  #total = 0;
  readonly #buffer: Buffer;
  readonly #headBytes: number;

  constructor(readonly capacity: number) {
    this.#buffer = Buffer.allocUnsafeSlow(capacity);
    this.#headBytes = Math.ceil(capacity / 2);
  }

  append(bytes: Buffer): void {
    const start = this.#total;
    this.#total += bytes.length;
    let copied = 0;
    for (const view of this.#views(start, Math.min(this.#total, this.#headBytes)))
      copied += bytes.copy(view, 0, copied);
    // What the rest of these bytes would overwrite at once is skipped.
    copied = Math.max(copied, bytes.length - (this.capacity - this.#headBytes));
    for (const view of this.#views(start + copied, this.#total)) copied += bytes.copy(view, 0, copied);
  }

  /** At most `maxBytes`: half from the head, and half from the tail. */
  excerpt(maxBytes: number): Excerpt {
    const total = this.#total;
    const kept = Math.min(maxBytes, this.capacity);
    if (total <= kept) return { views: this.#views(0, total), cut: undefined };
    const head = Math.ceil(kept / 2);
    return {
      views: [...this.#views(0, head), ...this.#views(total - (kept - head), total)],
      cut: { offset: head, bytes: total - kept },
    };
  }

  /** The places in the buffer for the stream's bytes from offset `from` up to `to`. */
  #views(from: number, to: number): Buffer[] {
    const views: Buffer[] = [];
    const head = this.#headBytes;
    for (let offset = from; offset < to; ) {
      const place = offset < head ? offset : head + ((offset - head) % (this.capacity - head));
      const length = Math.min(to - offset, this.capacity - place);
      views.push(this.#buffer.subarray(place, place + length));
      offset += length;
    }
    return views;
  }
}
