/** Reuses buffers of one size. Left to the garbage collector, a fast stream would hold tens of MiB of dead ones. */
export class BufferPool {
  readonly #spare: Buffer[] = [];

  constructor(
    readonly bytes: number,
    private readonly maxSpare: number,
  ) {}

  take(): Buffer {
    return this.#spare.pop() ?? Buffer.allocUnsafeSlow(this.bytes);
  }

  /** Buffers of another size are left to the collector. */
  give(buffer: Buffer): void {
    if (buffer.length === this.bytes && this.#spare.length < this.maxSpare) this.#spare.push(buffer);
  }
}
