const REUSED_BYTES = 16 * 1024;

/**
 * Makes the copies of one execution's input, and reuses their buffers. V8 runs a full garbage collection for every 8
 * MiB or so of new buffers, which costs more than sending them.
 */
export class InputBufferPool {
  /** The free buffers are held weakly, so that an idle input does not keep them. */
  #spare: WeakRef<ArrayBufferLike[]> | undefined;

  make(bytes: Uint8Array): Uint8Array {
    const { length } = bytes;
    const spare = length >= REUSED_BYTES ? this.#spare?.deref()?.pop() : undefined;
    const fits = spare && spare.byteLength >= length && spare.byteLength <= 4 * length;
    const copy = fits ? new Uint8Array(spare, 0, length) : new Uint8Array(length);
    copy.set(bytes);
    return copy;
  }

  /**
   * Takes back a copy that the backend has accepted. A repeat of it may still be queued and go out with other bytes,
   * but the backend skips that by its offset.
   */
  recycle({ buffer }: Uint8Array): void {
    if (buffer.byteLength < REUSED_BYTES) return;
    const spare = this.#spare?.deref();
    if (spare) spare.push(buffer);
    else this.#spare = new WeakRef([buffer]);
  }
}
