const REUSED_BYTES = 16 * 1024;

/**
 * Copies of one execution's input, in buffers that are used again. V8 answers every 8 MiB or so of new buffers with a
 * full collection, which costs more than sending them.
 */
export class Copies {
  /** Held weakly, so that an input that has gone quiet keeps none. */
  #spare: WeakRef<ArrayBufferLike[]> | undefined;

  make(bytes: Uint8Array): Uint8Array {
    const { length } = bytes;
    const spare = length >= REUSED_BYTES ? this.#spare?.deref()?.pop() : undefined;
    const fits = spare && spare.byteLength >= length && spare.byteLength <= 4 * length;
    const copy = fits ? new Uint8Array(spare, 0, length) : new Uint8Array(length);
    copy.set(bytes);
    return copy;
  }

  /** For a copy that the backend has accepted. If it is still waiting to be sent again, the backend will skip it. */
  recycle({ buffer }: Uint8Array): void {
    if (buffer.byteLength < REUSED_BYTES) return;
    const spare = this.#spare?.deref();
    if (spare) spare.push(buffer);
    else this.#spare = new WeakRef([buffer]);
  }
}
