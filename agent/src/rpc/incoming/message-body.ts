import { BufferPool } from "@guestwire/transport/frames";

/** Sized for the messages that guestwire's clients send for tunnel data, for input and for a piece of an upload. */
const POOLS = [new BufferPool(65 * 1024, 4), new BufferPool(257 * 1024, 4), new BufferPool((1024 + 16) * 1024, 3)];
/**
 * The sizes through which the buffer for a message of unknown length grows. Pages that are never written cost no
 * memory.
 */
const STEPS = [64 * 1024, (1024 + 16) * 1024, (8 * 1024 + 16) * 1024];
const EMPTY = Buffer.alloc(0);

/** Collects one message into one buffer. If the handler only borrows the message, the buffer comes from a pool. */
export class MessageBody {
  length = 0;
  #buffer: Buffer = EMPTY;
  #pool: BufferPool | undefined;

  constructor(
    private readonly announcedBytes: number | undefined,
    private readonly maxBytes: number,
    private readonly borrowed: boolean,
  ) {}

  get bytes(): Buffer {
    return this.#buffer.subarray(0, this.length);
  }

  append(part: Buffer): void {
    const length = this.length + part.length;
    if (length > this.#buffer.length) this.#grow(length);
    this.#buffer.set(part, this.length);
    this.length = length;
  }

  /**
   * Gives up the buffer. Returns a function that puts it back in its pool, to be called once nothing uses the bytes.
   */
  detach(): () => void {
    const pool = this.#pool;
    const buffer = pool && this.#buffer;
    this.#buffer = EMPTY;
    this.#pool = undefined;
    return () => buffer && pool.give(buffer);
  }

  #grow(length: number): void {
    const size =
      this.announcedBytes ?? (this.length === 0 ? length : (STEPS.find((step) => step >= length) ?? this.maxBytes));
    const pool = this.borrowed ? POOLS.find(({ bytes }) => size <= bytes && size > bytes / 2) : undefined;
    const buffer = pool?.take() ?? Buffer.allocUnsafe(size);
    buffer.set(this.bytes);
    this.detach()();
    this.#buffer = buffer;
    this.#pool = pool;
  }
}
