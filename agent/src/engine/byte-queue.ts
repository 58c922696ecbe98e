import { MIN_WINDOW_BYTES } from "@guestwire/protocol";
import { BufferPool } from "./buffer-pool.ts";

export const PAGE_BYTES = MIN_WINDOW_BYTES;
const pool = new BufferPool(PAGE_BYTES, 128);

/** Puts up to `length` bytes into a buffer and returns their count, or 0 or less for none. */
export interface ByteSource {
  read(into: Buffer, offset: number, length: number): number;
}

/** What pages are charged to: the budget, or a reservation in it. */
export interface Account {
  add(bytes: number): void;
}

/** Reads once from `source`, keeps nothing, and returns what it returned. */
export function readAndDrop(source: ByteSource): number {
  const page = pool.take();
  const count = source.read(page, 0, page.length);
  pool.give(page);
  return count;
}

/** The bytes from offset `start` to `end` of a stream, in pooled pages that an account is charged for. */
export class ByteQueue {
  start: number;
  end: number;
  readonly #pages: Buffer[] = [];
  /** The offset of the first page's first byte. */
  #base: number;

  constructor(
    protected readonly account: Account,
    offset = 0,
  ) {
    this.start = offset;
    this.end = offset;
    this.#base = offset;
  }

  get length(): number {
    return this.end - this.start;
  }

  /** The next byte would take a second or later page. */
  get mustGrow(): boolean {
    return this.#pages.length > 0 && this.#free === 0;
  }

  get #free(): number {
    return this.#base + this.#pages.length * PAGE_BYTES - this.end;
  }

  /** Reads once from `source`, straight into the last page, and returns what it returned. */
  fill(source: ByteSource, max: number): number {
    const free = this.#free;
    const page = free > 0 ? (this.#pages.at(-1) as Buffer) : pool.take();
    const count = source.read(page, free > 0 ? PAGE_BYTES - free : 0, Math.min(max, free || PAGE_BYTES));
    if (count > 0) this.end += count;
    if (free > 0) return count;
    if (count > 0) {
      this.#pages.push(page);
      this.account.add(PAGE_BYTES);
    } else {
      pool.give(page);
    }
    return count;
  }

  append(bytes: Uint8Array): void {
    let done = 0;
    const read = (into: Buffer, offset: number, length: number): number => {
      into.set(bytes.subarray(done, done + length), offset);
      return length;
    };
    while (done < bytes.length) done += this.fill({ read }, bytes.length - done);
  }

  /** Counts bytes that were passed on without being kept. The queue must be empty. */
  bypass(bytes: number): void {
    this.end += bytes;
    this.dropTo(this.end);
  }

  /** Views of the pages. They are valid only until the queue next changes. */
  views(from: number, to: number): Buffer[] {
    const views: Buffer[] = [];
    for (let at = from - this.#base; at < to - this.#base; ) {
      const offset = at % PAGE_BYTES;
      const length = Math.min(PAGE_BYTES - offset, to - this.#base - at);
      views.push((this.#pages[(at - offset) / PAGE_BYTES] as Buffer).subarray(offset, offset + length));
      at += length;
    }
    return views;
  }

  dropTo(offset: number): void {
    if (offset <= this.start) return;
    this.start = offset;
    const empty = offset === this.end;
    while (this.#pages.length > 0 && (empty || this.#base + PAGE_BYTES <= offset)) {
      const page = this.#pages.shift() as Buffer;
      this.account.add(-page.length);
      pool.give(page);
      this.#base += PAGE_BYTES;
    }
    if (empty) this.#base = offset;
  }

  /** The offset that must be dropped to for one page to come free. */
  get firstPageEnd(): number {
    return Math.min(this.#base + PAGE_BYTES, this.end);
  }

  /** Shrinks the last page to its content. Nothing may be added afterwards. */
  seal(): void {
    const free = this.#free;
    const page = this.#pages.at(-1);
    if (page?.length !== PAGE_BYTES || free === 0) return;
    // Not from Node's shared slab, which a few kept bytes would hold whole.
    const exact = Buffer.allocUnsafeSlow(PAGE_BYTES - free);
    page.copy(exact);
    this.#pages[this.#pages.length - 1] = exact;
    this.account.add(-free);
    pool.give(page);
  }
}
