import { BufferPool } from "@guestwire/transport/frames";

/** These fit what our clients put in a message of a tunnel or of input, and in a piece of an upload. */
const POOLS = [new BufferPool(65 * 1024, 4), new BufferPool(257 * 1024, 4), new BufferPool((1024 + 16) * 1024, 3)];
/** The sizes that a message of unknown length grows through. The kernel backs only the pages that get written. */
const STEPS = [64 * 1024, (1024 + 16) * 1024, (8 * 1024 + 16) * 1024];
const EMPTY = Buffer.alloc(0);

/** Gathers one message into one buffer. A message that is only borrowed goes into memory that is used again. */
export class MessageBody {
  length = 0;
  #room: Buffer = EMPTY;
  #pool: BufferPool | undefined;

  constructor(
    private readonly announcedBytes: number | undefined,
    private readonly maxBytes: number,
    private readonly borrowed: boolean,
  ) {}

  get bytes(): Buffer {
    return this.#room.subarray(0, this.length);
  }

  append(part: Buffer): void {
    const length = this.length + part.length;
    if (length > this.#room.length) this.#grow(length);
    this.#room.set(part, this.length);
    this.length = length;
  }

  /** Lets go of the bytes, and returns what gives their memory back once nothing uses it. */
  detach(): () => void {
    const pool = this.#pool;
    const room = pool && this.#room;
    this.#room = EMPTY;
    this.#pool = undefined;
    return () => room && pool.give(room);
  }

  #grow(length: number): void {
    const size =
      this.announcedBytes ?? (this.length === 0 ? length : (STEPS.find((step) => step >= length) ?? this.maxBytes));
    const pool = this.borrowed ? POOLS.find(({ bytes }) => size <= bytes && size > bytes / 2) : undefined;
    const room = pool?.take() ?? Buffer.allocUnsafe(size);
    room.set(this.bytes);
    this.detach()();
    this.#room = room;
    this.#pool = pool;
  }
}
