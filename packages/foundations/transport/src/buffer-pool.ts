/**
 * Reuses buffers of one size. Without it, a fast stream would hold tens of MiB of buffers that await garbage
 * collection.
 */
export class BufferPool {
  /** Held weakly, so that a full garbage collection empties the pool and an idle process keeps no buffers. */
  #spare: WeakRef<Buffer[]> | undefined;

  constructor(
    readonly bytes: number,
    private readonly maxSpare: number,
  ) {}

  take(): Buffer {
    return this.#spare?.deref()?.pop() ?? Buffer.allocUnsafeSlow(this.bytes);
  }

  /** Buffers of another size are left to the collector. */
  give(buffer: Buffer): void {
    if (buffer.length !== this.bytes) return;
    const spare = this.#spare?.deref();
    if (!spare) this.#spare = new WeakRef([buffer]);
    else if (spare.length < this.maxSpare) spare.push(buffer);
  }
}
