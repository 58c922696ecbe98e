// Stores a directory's names compactly, and yields them in order. The names are sorted in runs of a few thousand. Each
// run is packed into one buffer with a slash after every name, and the runs are merged as they are read.
//
// If the names do not all fit in memory, only those up to a `ceiling` are kept. The caller then reads the directory
// again for the names after it.
import type { ByteString } from "@guestwire/linux";
import type { Budget } from "../memory/budget.ts";

const SLASH = 0x2f;
/**
 * The overhead of a name that is held as a string, and the most memory that such names may take before they are packed.
 */
const STRING_BYTES = 48;
const UNPACKED_BYTES = 512 * 1024;
/** Names are never dropped while they take less than this, so that a listing always makes progress. */
const MIN_PACKED_BYTES = 64 * 1024;

interface Cursor {
  run: Buffer;
  name: ByteString;
  /** The offset in `run` of the name that follows `name`. */
  next: number;
}

export class SortedNames {
  /** The memory that is charged to the budget for the names. */
  bytes = 0;
  /** Set if not all names fit. The names after this one are left out. */
  ceiling: ByteString | undefined;
  #runs: Buffer[] = [];
  #unpacked: ByteString[] = [];
  #unpackedBytes = 0;

  constructor(
    private readonly budget: Budget,
    private readonly maxBytes: number,
    /** This name and those before it are left out. */
    readonly floor: ByteString,
  ) {}

  add(names: ByteString[]): void {
    const wanted = names.filter((name) => name > this.floor && (this.ceiling === undefined || name <= this.ceiling));
    const bytes = wanted.reduce((sum, name) => sum + name.length + STRING_BYTES, 0);
    this.budget.admit(bytes, "this listing");
    this.#charge(bytes);
    this.#unpackedBytes += bytes;
    this.#unpacked.push(...wanted);
    if (this.#unpackedBytes >= Math.min(UNPACKED_BYTES, this.maxBytes)) this.pack();
  }

  /** Packs the pending names into a run. It must be called after the last `add`. */
  pack(): void {
    if (this.#unpacked.length === 0) return;
    const run = Buffer.from(`${this.#unpacked.sort().join("/")}/`, "latin1");
    this.#runs.push(run);
    this.#charge(run.length - this.#unpackedBytes);
    this.#unpacked = [];
    this.#unpackedBytes = 0;
    if (this.bytes > MIN_PACKED_BYTES && (this.bytes > this.maxBytes || !this.budget.fits(0, "result"))) this.#halve();
  }

  /**
   * Yields the names after `last` in order, without duplicates. A directory that changes while it is read may list a
   * name twice.
   */
  *after(last: ByteString): Generator<ByteString> {
    // Sorted in descending order, so that the cursor with the smallest name is popped first.
    const cursors: Cursor[] = [];
    const insert = (run: Buffer, start: number): void => {
      if (start === run.length) return;
      const end = run.indexOf(SLASH, start);
      const name = run.toString("latin1", start, end);
      let [low, high] = [0, cursors.length];
      while (low < high) {
        const middle = (low + high) >>> 1;
        if ((cursors[middle] as Cursor).name > name) low = middle + 1;
        else high = middle;
      }
      cursors.splice(low, 0, { run, name, next: end + 1 });
    };
    for (const run of this.#runs) insert(run, startAfter(run, last));
    let previous = last;
    for (let cursor = cursors.pop(); cursor; cursor = cursors.pop()) {
      insert(cursor.run, cursor.next);
      if (cursor.name !== previous) yield cursor.name;
      previous = cursor.name;
    }
  }

  release(): void {
    this.#charge(-this.bytes);
  }

  /** Drops the later half of the names, and lowers `ceiling` to match. */
  #halve(): void {
    let ceiling = this.floor;
    let left = this.bytes / 2;
    for (const name of this.after(this.floor)) {
      ceiling = name;
      left -= name.length + 1;
      if (left <= 0) break;
    }
    this.ceiling = ceiling;
    this.#runs = this.#runs
      .map((run) => Buffer.from(run.subarray(0, startAfter(run, ceiling))))
      .filter((run) => run.length > 0);
    this.#charge(this.#runs.reduce((sum, run) => sum + run.length, 0) - this.bytes);
  }

  #charge(bytes: number): void {
    this.bytes += bytes;
    this.budget.add(bytes);
  }
}

/** Where the first name after `last` begins in a run, or the run's length if there is none. */
function startAfter(run: Buffer, last: ByteString): number {
  let [low, high] = [0, run.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    const start = middle === 0 ? 0 : run.lastIndexOf(SLASH, middle - 1) + 1;
    const end = run.indexOf(SLASH, start);
    if (run.toString("latin1", start, end) > last) high = start;
    else low = end + 1;
  }
  return low;
}
