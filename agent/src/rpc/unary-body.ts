import { BufferPool } from "../engine/buffer-pool.ts";

/** Fits a piece of an upload as our clients send it. The kernel backs only the pages that get written. */
const rooms = new BufferPool((1024 + 16) * 1024, 4);
const SMALL_BYTES = 64 * 1024;

/** Gathers a unary request. For a route that only borrows it, a large one goes into memory that is used again. */
export class UnaryBody {
  #chunks: Buffer[] = [];
  #room: Buffer | undefined;
  #length = 0;

  constructor(private readonly borrowed: boolean) {}

  push(chunk: Buffer): void {
    const length = this.#length + chunk.length;
    if (this.#room && length <= this.#room.length) {
      this.#room.set(chunk, this.#length);
    } else if (this.#room) {
      this.#chunks = [this.#room.subarray(0, this.#length), chunk];
      this.#room = undefined;
    } else {
      this.#chunks.push(chunk);
      if (this.borrowed && length > SMALL_BYTES && length <= rooms.bytes) this.#moveToRoom();
    }
    this.#length = length;
  }

  /** The bytes are good until `use` has settled. */
  lend(use: (bytes: Buffer) => unknown): unknown {
    const [room, chunks] = [this.#room, this.#chunks];
    this.drop();
    if (!room) return use(chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks));
    return Promise.resolve(use(room.subarray(0, this.#length))).finally(() => rooms.give(room));
  }

  drop(): void {
    this.#room = undefined;
    this.#chunks = [];
  }

  #moveToRoom(): void {
    this.#room = rooms.take();
    let at = 0;
    for (const chunk of this.#chunks.splice(0)) at += chunk.copy(this.#room, at);
  }
}
