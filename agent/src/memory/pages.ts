// The page allocator of the shared memory, which is a sparse file of 64 KiB pages.
//
// Each page has a header that says which queue it belongs to, at which offset of that queue it begins, and how full it
// is. The headers are the only record of allocation, so there is no list that a kill could leave half updated. The next
// serving process reads all the headers, each of its queues claims its own pages, and the rest are free.
//
// The file is mapped in groups of 16 pages. A group holds the headers of its pages, then a bitmap for each page, and
// then the pages themselves.
import { mapFile, releaseMapped } from "@guestwire/linux";
import { MIN_WINDOW_BYTES } from "@guestwire/protocol";

export const PAGE_BYTES = MIN_WINDOW_BYTES;
/** The kernel allocates and frees memory in units of this size, or on some machines in larger ones. */
const KERNEL_PAGE_BYTES = 4096;
const GROUP_PAGES = 16;
const HEADER_BYTES = 32;
const BITMAP_BYTES = PAGE_BYTES / 8;
const BITMAPS_AT = PAGE_BYTES;
const PAGES_AT = BITMAPS_AT + GROUP_PAGES * BITMAP_BYTES;
const GROUP_BYTES = PAGES_AT + GROUP_PAGES * PAGE_BYTES;
/**
 * A free page is "warm" while the kernel still backs it with memory. Up to this many stay warm, because a fast stream
 * would otherwise pay for page faults on every new page.
 */
const MAX_WARM_PAGES = 128;
/** Warm pages are released after this long, so that an idle agent holds none. */
const MAX_WARM_MS = 10_000;

/** A header begins with two doubles. */
const [QUEUE_ID, BASE] = [0, 1];
/** Four 32-bit words follow them. The first two form the 64-bit file offset at which the page's content ends. */
const [END_LOW, END_HIGH, LAST_RUN, FLAGS] = [0, 1, 2, 3];
const [FIRST_IS_MARKED, HAS_BITMAP] = [1, 2];

/**
 * One page of a queue. Each byte in it is either marked or unmarked, which is how a log tells stderr from stdout.
 * Consecutive bytes with the same mark form a run. A flag holds the mark of the first run, and the page's bitmap has a
 * bit set at the first byte of each later run.
 */
export class Page {
  readonly bytes: Buffer;
  /** The file offset at which the next byte goes. `splice` is given this very memory, so the kernel advances it. */
  readonly endInFile: Uint32Array;
  /** An upper bound on how much of the page the kernel backs with memory. */
  residentBytes = 0;
  readonly #numbers: Float64Array;
  readonly #words: Uint32Array;
  readonly #fileOffset: number;
  #lastMarked = false;

  constructor(
    readonly index: number,
    private readonly group: ArrayBuffer,
    groupOffset: number,
  ) {
    const place = index % GROUP_PAGES;
    this.#numbers = new Float64Array(group, place * HEADER_BYTES, 2);
    this.#words = new Uint32Array(group, place * HEADER_BYTES + 16, 4);
    this.endInFile = this.#words.subarray(END_LOW, END_HIGH + 1);
    this.bytes = Buffer.from(group, PAGES_AT + place * PAGE_BYTES, PAGE_BYTES);
    this.#fileOffset = groupOffset + this.bytes.byteOffset;
  }

  /** The id of the queue that the page belongs to, or 0 for a free page. */
  get queueId(): number {
    return this.#numbers[QUEUE_ID] as number;
  }

  /** The offset in the queue of the page's first byte. */
  get base(): number {
    return this.#numbers[BASE] as number;
  }

  get filled(): number {
    return ((this.#words[END_LOW] as number) - this.#fileOffset) >>> 0;
  }

  /** Only the low word of the offset changes, so this is a single store that a kill cannot tear. */
  set filled(bytes: number) {
    this.#words[END_LOW] = this.#fileOffset + bytes;
  }

  get #flags(): number {
    return this.#words[FLAGS] as number;
  }

  get #bitmap(): Uint8Array {
    return new Uint8Array(this.group, BITMAPS_AT + (this.index % GROUP_PAGES) * BITMAP_BYTES, BITMAP_BYTES);
  }

  /** The queue's id is stored last, so the page counts as free until the rest of its header is valid. */
  assign(queueId: number, base: number): void {
    this.#clearBitmap();
    this.filled = 0;
    this.#words[END_HIGH] = Math.floor(this.#fileOffset / 2 ** 32);
    this.#numbers[BASE] = base;
    this.#numbers[QUEUE_ID] = queueId;
  }

  free(): void {
    this.residentBytes = Math.max(this.residentBytes, this.filled);
    this.#numbers[QUEUE_ID] = 0;
  }

  /**
   * Records the mark of the next bytes before they are read, so that the mark survives a kill during the read. Many
   * reads return nothing, so the bitmap is not touched yet.
   */
  beginRun(marked: boolean): void {
    const { filled } = this;
    this.#words[LAST_RUN] = 2 * filled + Number(marked);
    if (filled > 0) return;
    this.#words[FLAGS] = marked ? FIRST_IS_MARKED : 0;
    this.#lastMarked = marked;
  }

  /** Call this after the read that `beginRun` announced. It updates the bitmap if that read began a new run. */
  endRun(): void {
    const lastRun = this.#words[LAST_RUN] as number;
    const [from, marked] = [lastRun >>> 1, (lastRun & 1) === 1];
    if (marked === this.#lastMarked || from >= this.filled) return;
    this.#words[FLAGS] = this.#flags | HAS_BITMAP;
    const bitmap = this.#bitmap;
    bitmap[from >>> 3] = (bitmap[from >>> 3] as number) | (1 << (from & 7));
    this.#lastMarked = marked;
  }

  /**
   * Rebuilds the list of runs, with the offset at which each begins, for a page that an earlier serving process filled.
   */
  recoverRuns(): { from: number; marked: boolean }[] {
    let marked = (this.#flags & FIRST_IS_MARKED) !== 0;
    const runs = [{ from: 0, marked }];
    const bitmap = this.#flags & HAS_BITMAP ? this.#bitmap.subarray(0, Math.ceil(this.filled / 8)) : [];
    for (let at = 0; at < bitmap.length; at++) {
      for (let bits = bitmap[at] as number, from = 8 * at; bits > 0; bits >>>= 1, from++) {
        if (bits & 1) marked = !marked;
        if (bits & 1) runs.push({ from, marked });
      }
    }
    this.#lastMarked = marked;
    this.endRun();
    if (this.#lastMarked !== marked) runs.push({ from: (this.#words[LAST_RUN] as number) >>> 1, marked: !marked });
    return runs;
  }

  /** Releases the memory past the page's content, and returns how much the page and its bitmap still take. */
  shrink(): number {
    const kept = roundUp(this.filled);
    this.releaseFrom(kept);
    return Math.min(kept + (this.#flags & HAS_BITMAP ? roundUp(kept / 8) : 0), PAGE_BYTES);
  }

  releaseFrom(offset: number): void {
    if (this.residentBytes > offset && releaseMapped(this.bytes.subarray(offset))) this.residentBytes = offset;
    if (offset === 0) this.#clearBitmap();
  }

  #clearBitmap(): void {
    if (this.#flags & HAS_BITMAP && !releaseMapped(this.#bitmap)) this.#bitmap.fill(0);
    this.#words[FLAGS] = 0;
  }
}

function roundUp(bytes: number): number {
  return Math.ceil(bytes / KERNEL_PAGE_BYTES) * KERNEL_PAGE_BYTES;
}

export class Pages {
  readonly #groups: ArrayBuffer[] = [];
  readonly #warm: Page[] = [];
  /**
   * The indexes of the other free pages. A `Page` takes about 500 bytes of heap, so keeping those instead would leave
   * megabytes behind after a busy moment.
   */
  readonly #cold: number[] = [];
  /** The pages that the previous serving process left, by queue id, until they are claimed. */
  readonly #found = new Map<number, Page[]>();
  #releaseTimer: NodeJS.Timeout | undefined;

  /** The groups of pages begin at `firstOffset` in the file. `groupCount` is the shared number that counts them. */
  constructor(
    private readonly fd: number,
    private readonly firstOffset: number,
    private readonly groupCount: Float64Array,
  ) {
    while (this.#groups.length < (groupCount[0] as number)) this.#mapGroup();
    for (let index = 0; index < this.#groups.length * GROUP_PAGES; index++) {
      const page = this.at(index);
      page.residentBytes = PAGE_BYTES;
      const ofQueue = this.#found.get(page.queueId);
      if (ofQueue) ofQueue.push(page);
      else this.#found.set(page.queueId, [page]);
    }
  }

  /** A new view of the page with this index. */
  at(index: number): Page {
    const group = Math.floor(index / GROUP_PAGES);
    return new Page(index, this.#groups[group] as ArrayBuffer, this.#offsetOf(group));
  }

  allocate(queueId: number, base: number): Page {
    if (this.#warm.length + this.#cold.length === 0) {
      this.#mapGroup();
      this.groupCount[0] = this.#groups.length;
      const pageCount = this.#groups.length * GROUP_PAGES;
      for (let index = pageCount - 1; index >= pageCount - GROUP_PAGES; index--) this.#cold.push(index);
    }
    const page = this.#warm.pop() ?? this.at(this.#cold.pop() as number);
    page.assign(queueId, base);
    return page;
  }

  free(page: Page): void {
    page.free();
    if (page.residentBytes > 0 && this.#warm.length < MAX_WARM_PAGES) {
      this.#warm.push(page);
      this.#releaseTimer ??= setTimeout(() => this.#releaseWarm(), MAX_WARM_MS).unref();
    } else {
      this.#release(page);
    }
  }

  #release(page: Page): void {
    page.releaseFrom(0);
    this.#cold.push(page.index);
  }

  #releaseWarm(): void {
    this.#releaseTimer = undefined;
    for (const page of this.#warm.splice(0)) this.#release(page);
  }

  /** The pages that this queue had under the previous serving process, in order. */
  claim(queueId: number): Page[] {
    if (this.#found.size === 0) return [];
    const pages = this.#found.get(queueId) ?? [];
    this.#found.delete(queueId);
    return pages.sort((a, b) => a.base - b.base);
  }

  freeUnclaimed(): void {
    for (const page of [...this.#found.values()].flat()) {
      page.free();
      this.#release(page);
    }
    this.#found.clear();
  }

  #mapGroup(): void {
    this.#groups.push(mapFile(this.fd, this.#offsetOf(this.#groups.length), GROUP_BYTES));
  }

  #offsetOf(group: number): number {
    return this.firstOffset + group * GROUP_BYTES;
  }
}
