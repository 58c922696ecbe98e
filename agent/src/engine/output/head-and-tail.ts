import { ByteQueue, type MemoryAccount, type QueueLocation } from "../../memory/byte-queue.ts";

export interface Excerpt {
  views: Buffer[];
  /** The offset in `views` at which bytes were left out, and how many. */
  cut: { offset: number; bytes: number } | undefined;
}

/**
 * Keeps the first and the last bytes of one stream, half of its capacity each. Until it is sealed, the budget is
 * charged for at least the whole capacity.
 */
export class HeadAndTail {
  readonly #headBytes: number;
  readonly #head: ByteQueue;
  readonly #tail: ByteQueue;
  #reservedBytes: number;
  #pageBytes = 0;
  #chargedBytes = 0;

  constructor(
    private readonly budget: MemoryAccount,
    readonly capacity: number,
    locations: { head: QueueLocation; tail: QueueLocation },
  ) {
    this.#headBytes = Math.ceil(capacity / 2);
    this.#reservedBytes = capacity;
    const pages: MemoryAccount = { add: (bytes) => this.#charge(bytes) };
    this.#head = new ByteQueue(pages, locations.head);
    this.#tail = new ByteQueue(pages, locations.tail, this.#headBytes);
    this.#charge(0);
  }

  /** The count of all bytes ever appended. */
  get total(): number {
    return this.#head.end + this.#tail.end - this.#headBytes;
  }

  append(bytes: Buffer): void {
    const tail = this.#tail;
    const headRoom = this.#headBytes - this.#head.end;
    this.#head.append(bytes.subarray(0, headRoom));
    tail.append(bytes.subarray(headRoom));
    tail.dropTo(tail.end - (this.capacity - this.#headBytes));
  }

  /** At most `maxBytes`: half from the head, and half from the tail. */
  excerpt(maxBytes: number): Excerpt {
    const { total } = this;
    const kept = Math.min(maxBytes, this.capacity);
    if (total <= kept) return { views: this.#views(0, total), cut: undefined };
    const head = Math.ceil(kept / 2);
    return {
      views: [...this.#views(0, head), ...this.#views(total - (kept - head), total)],
      cut: { offset: head, bytes: total - kept },
    };
  }

  seal(): void {
    this.#reservedBytes = 0;
    for (const queue of [this.#head, this.#tail]) queue.seal();
    this.#charge(0);
  }

  /** The excerpt must have been sealed. */
  free(): void {
    for (const queue of [this.#head, this.#tail]) queue.dropTo(queue.end);
  }

  #views(from: number, to: number): Buffer[] {
    const middle = this.#headBytes;
    return [...this.#head.views(from, Math.min(to, middle)), ...this.#tail.views(Math.max(from, middle), to)];
  }

  #charge(morePageBytes: number): void {
    this.#pageBytes += morePageBytes;
    const bytes = Math.max(this.#reservedBytes, this.#pageBytes);
    this.budget.add(bytes - this.#chargedBytes);
    this.#chargedBytes = bytes;
  }
}
