import { PAGE_BYTES, type Page, type Pages } from "./pages.ts";

/**
 * Appends up to `length` bytes to a page and advances its `filled`. Returns their count, or 0 or less if there were
 * none.
 */
export type ByteSource = (page: Page, length: number) => number;

/** What a queue's pages are charged to: the budget, or a reservation within it. */
export interface MemoryAccount {
  add(bytes: number): void;
}

export const UNCHARGED: MemoryAccount = { add: () => {} };

/**
 * Identifies a queue in the shared memory. The header of each of its pages holds `queueId`, and its `start` is stored
 * in the given field of the slot.
 */
export interface QueueLocation {
  pages: Pages;
  queueId: number;
  slot: { readonly index: number; get(field: number): number; set(field: number, value: number): void };
  field: number;
}

/**
 * The bytes of a stream from offset `start` to offset `end`, kept in pages of the shared memory. Bytes are appended at
 * the end and dropped from the start. A queue that is opened at a location that the previous serving process used has
 * that process's bytes, at whatever instant it died.
 */
export class ByteQueue {
  start: number;
  end: number;
  protected readonly pages: Page[];
  /** The offset of the first page's first byte. */
  #base: number;
  /** How much of the last page's charge `seal` has released. */
  #refunded = 0;

  /** If the queue is new, `offset` is the position that its first byte will have. */
  constructor(
    protected readonly account: MemoryAccount,
    private readonly location: QueueLocation,
    offset = 0,
  ) {
    this.pages = location.pages.claim(location.queueId);
    this.start = Math.max(offset, location.slot.get(location.field));
    const last = this.pages.at(-1);
    this.end = Math.max(this.start, last ? last.base + last.filled : 0);
    this.#base = this.pages[0]?.base ?? this.start;
    if (!last) return;
    account.add(this.pages.length * PAGE_BYTES);
    if (last.filled === 0) this.#freePage(this.pages.pop() as Page);
    this.#freePassedPages();
  }

  get length(): number {
    return this.end - this.start;
  }

  /**
   * The last page is full, so the next byte needs another. This is false for an empty queue: a first page is always
   * allowed.
   */
  get mustGrow(): boolean {
    return this.pages.length > 0 && this.#free === 0;
  }

  get #free(): number {
    return this.#base + this.pages.length * PAGE_BYTES - this.end;
  }

  /** Reads once from `source`, directly into the last page or a new one, and returns what `source` returned. */
  fill(source: ByteSource, max: number): number {
    const free = this.#free;
    const page = free > 0 ? (this.pages.at(-1) as Page) : this.location.pages.allocate(this.location.queueId, this.end);
    const count = source(page, Math.min(max, free || PAGE_BYTES));
    if (count > 0) this.end += count;
    if (free > 0) return count;
    if (count > 0) {
      this.pages.push(page);
      this.account.add(PAGE_BYTES);
    } else {
      this.location.pages.free(page);
    }
    return count;
  }

  /** If the process is killed during this, the bytes that were stored end at a page boundary. */
  append(bytes: Uint8Array): void {
    let done = 0;
    const copy: ByteSource = (page, length) => {
      page.bytes.set(length === bytes.length ? bytes : bytes.subarray(done, done + length), page.filled);
      page.filled += length;
      return length;
    };
    while (done < bytes.length) done += this.fill(copy, bytes.length - done);
  }

  /** Advances both offsets past bytes that went to their destination without being queued. The queue must be empty. */
  bypass(bytes: number): void {
    this.end += bytes;
    this.dropTo(this.end);
  }

  /** The bytes in this range, without a copy. The views are valid only until those bytes are dropped. */
  views(from: number, to: number): Buffer[] {
    const views: Buffer[] = [];
    for (let at = from - this.#base; at < to - this.#base; ) {
      const offset = at % PAGE_BYTES;
      const length = Math.min(PAGE_BYTES - offset, to - this.#base - at);
      views.push((this.pages[(at - offset) / PAGE_BYTES] as Page).bytes.subarray(offset, offset + length));
      at += length;
    }
    return views;
  }

  dropTo(offset: number): void {
    if (offset <= this.start) return;
    this.start = offset;
    this.location.slot.set(this.location.field, offset);
    this.#freePassedPages();
  }

  /** Dropping up to this offset frees one page. */
  get firstPageEnd(): number {
    return Math.min(this.#base + PAGE_BYTES, this.end);
  }

  /** Returns the unused part of the last page to the kernel. Nothing may be appended afterwards. */
  seal(): void {
    const page = this.pages.at(-1);
    if (!page || this.#refunded > 0) return;
    this.#refunded = PAGE_BYTES - page.shrink();
    this.account.add(-this.#refunded);
  }

  #freePassedPages(): void {
    const empty = this.start === this.end;
    while (this.pages.length > 0 && (empty || this.#base + PAGE_BYTES <= this.start)) {
      this.#freePage(this.pages.shift() as Page);
      this.#base += PAGE_BYTES;
    }
    if (empty) this.#base = this.start;
  }

  /** The page must have been removed from `pages` already. */
  #freePage(page: Page): void {
    const refunded = this.pages.length === 0 ? this.#refunded : 0;
    this.#refunded -= refunded;
    this.account.add(refunded - PAGE_BYTES);
    this.location.pages.free(page);
  }
}
