import { PAGE_BYTES, type Page, type Pages } from "./pages.ts";

/** Adds up to `length` bytes to a page, advances its `filled`, and returns their count, or 0 or less for none. */
export type ByteSource = (page: Page, length: number) => number;

/** What pages are charged to: the budget, or a reservation in it. */
export interface MemoryAccount {
  add(bytes: number): void;
}

export const UNCHARGED: MemoryAccount = { add: () => {} };

/** Where a queue lies in the shared memory: its pages carry `owner`, and its `start` is a number of a slot. */
export interface QueueHome {
  pages: Pages;
  owner: number;
  slot: { readonly index: number; get(number: number): number; set(number: number, value: number): void };
  number: number;
}

/**
 * The bytes from offset `start` to `end` of a stream, in pages that an account is charged for. A queue that is made in
 * the home of an earlier serving process's has that one's bytes, at whatever instant it died.
 */
export class ByteQueue {
  start: number;
  end: number;
  protected readonly pages: Page[];
  /** The offset of the first page's first byte. */
  #base: number;
  /** What the last page has been relieved of by `seal`. */
  #refunded = 0;

  /** `offset` is where a new stream begins. */
  constructor(
    protected readonly account: MemoryAccount,
    private readonly home: QueueHome,
    offset = 0,
  ) {
    this.pages = home.pages.claim(home.owner);
    this.start = Math.max(offset, home.slot.get(home.number));
    const last = this.pages.at(-1);
    this.end = Math.max(this.start, last ? last.base + last.filled : 0);
    this.#base = this.pages[0]?.base ?? this.start;
    if (!last) return;
    account.add(this.pages.length * PAGE_BYTES);
    if (last.filled === 0) this.#give(this.pages.pop() as Page);
    this.#freePassedPages();
  }

  get length(): number {
    return this.end - this.start;
  }

  /** The next byte would take a second or later page. */
  get mustGrow(): boolean {
    return this.pages.length > 0 && this.#free === 0;
  }

  get #free(): number {
    return this.#base + this.pages.length * PAGE_BYTES - this.end;
  }

  /** Reads once from `source`, straight into the last page, and returns what it returned. */
  fill(source: ByteSource, max: number): number {
    const free = this.#free;
    const page = free > 0 ? (this.pages.at(-1) as Page) : this.home.pages.take(this.home.owner, this.end);
    const count = source(page, Math.min(max, free || PAGE_BYTES));
    if (count > 0) this.end += count;
    if (free > 0) return count;
    if (count > 0) {
      this.pages.push(page);
      this.account.add(PAGE_BYTES);
    } else {
      this.home.pages.give(page);
    }
    return count;
  }

  /** A kill can cut this short only where a page ends. */
  append(bytes: Uint8Array): void {
    let done = 0;
    const copy: ByteSource = (page, length) => {
      page.bytes.set(length === bytes.length ? bytes : bytes.subarray(done, done + length), page.filled);
      page.filled += length;
      return length;
    };
    while (done < bytes.length) done += this.fill(copy, bytes.length - done);
  }

  /** Counts bytes that were passed on without being kept. The queue must be empty. */
  bypass(bytes: number): void {
    this.end += bytes;
    this.dropTo(this.end);
  }

  /** Views of the pages. They are valid only until those bytes are dropped. */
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
    this.home.slot.set(this.home.number, offset);
    this.#freePassedPages();
  }

  /** The offset that must be dropped to for one page to come free. */
  get firstPageEnd(): number {
    return Math.min(this.#base + PAGE_BYTES, this.end);
  }

  /** Shrinks the last page to its content. Nothing may be added afterwards. */
  seal(): void {
    const page = this.pages.at(-1);
    if (!page || this.#refunded > 0) return;
    this.#refunded = PAGE_BYTES - page.shrink();
    this.account.add(-this.#refunded);
  }

  #freePassedPages(): void {
    const empty = this.start === this.end;
    while (this.pages.length > 0 && (empty || this.#base + PAGE_BYTES <= this.start)) {
      this.#give(this.pages.shift() as Page);
      this.#base += PAGE_BYTES;
    }
    if (empty) this.#base = this.start;
  }

  /** It has been taken out of the list. */
  #give(page: Page): void {
    const refunded = this.pages.length === 0 ? this.#refunded : 0;
    this.#refunded -= refunded;
    this.account.add(refunded - PAGE_BYTES);
    this.home.pages.give(page);
  }
}
