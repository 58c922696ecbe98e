// The ids of executions whose records have been forgotten. A start under one of these ids must not run. An id that the
// caller chose is kept until the guest reboots, and a generated one for `id_memory_ms`.
//
// There can be millions, so each takes only 16 bytes in a flat array: 64 bits of its hash, how it was used, and the
// last period of time in which it must be remembered. If two ids ever share a hash, the later one is refused, so
// nothing runs twice. Each entry is also appended to a ledger in the shared memory, from which the next serving process
// rebuilds the array.
import { hash } from "node:crypto";
import { monotonicMs } from "../clock.ts";
import { Fault, limitFacts } from "../fault.ts";
import type { Budget } from "../memory/budget.ts";
import type { ByteQueue } from "../memory/byte-queue.ts";
import type { SharedMemory } from "../memory/shared-memory.ts";

/** How an id was used: the `shortFingerprint` of its command, or one of the negative values below. */
export type IdUse = number;
/** Only a Cancel used the id. */
export const CANCELLED: IdUse = -1;
/** Only a Cancel used the id with this agent, but an earlier agent may have run it. */
export const CANCELLED_AFTER_RESTART: IdUse = -2;
/** The id ran, but its line in the journal is damaged, so its command is not known. */
export const UNKNOWN_COMMAND: IdUse = -3;

/**
 * The first 28 bits of a fingerprint. They only decide which error a start with a used id gets: EXPIRED or
 * ALREADY_EXISTS.
 */
export function shortFingerprint(fingerprint: string | undefined): IdUse {
  return fingerprint === undefined ? CANCELLED : Number.parseInt(fingerprint.slice(0, 7), 16);
}

const BUCKETS = 1024;
/** An entry has WORDS 32-bit words. The first two are the id's hash, and USE and LAST_PERIOD index the others. */
const [USE, LAST_PERIOD, WORDS] = [2, 3, 4];
const NEVER = 2 ** 31 - 1;
/** Ids expire by period, so that no entry needs a timer. `id_memory_ms` is divided into this many periods. */
const PERIODS = 10;
const ENTRY_BYTES = WORDS * Int32Array.BYTES_PER_ELEMENT;
/**
 * The memory for one id: its entry, its share of the spare capacity of its bucket, and its copy in the shared memory.
 */
const MEMORY_BYTES = 2.5 * ENTRY_BYTES;
/** The share of the budget that ids may fill. */
const MAX_SHARE = 1 / 3;
/** The size of an exported id, which consists of its hash and its `IdUse`. */
const EXPORTED_BYTES = 12;

export class UsedIds {
  readonly #buckets = new Map<number, { words: Int32Array; length: number }>();
  readonly #costBytes: number;
  readonly #ledgers: { chosen: ByteQueue; generated: ByteQueue };
  readonly #periodMs: number;
  readonly #firstPeriodAt: number;
  #count = 0;

  /** `storedBytes` is what each id costs in the state directory. */
  constructor(
    private readonly budget: Budget,
    memory: SharedMemory,
    memoryMs: number,
    storedBytes = 0,
  ) {
    this.#costBytes = MEMORY_BYTES + storedBytes;
    this.#periodMs = Math.ceil(memoryMs / PERIODS);
    this.#firstPeriodAt = memory.settings.getOrCreate("ids-since", monotonicMs);
    this.#ledgers = { chosen: memory.ledger("chosen-ids"), generated: memory.ledger("generated-ids") };
    this.#dropPassedEntries();
    for (const ledger of Object.values(this.#ledgers)) {
      for (const words of wordsOf(ledger))
        for (let at = 0; at < words.length; at += WORDS) this.#insert(words.subarray(at, at + WORDS));
    }
    setInterval(() => this.#forgetPassed(), this.#periodMs).unref();
  }

  get #period(): number {
    return Math.floor((monotonicMs() - this.#firstPeriodAt) / this.#periodMs);
  }

  get size(): number {
    return this.#count;
  }

  /** Whether the ids fill their share of the budget, so that no more chosen ids can be remembered. */
  get full(): boolean {
    return this.#share >= MAX_SHARE;
  }

  /** There are far more ids than this budget admits, as when they were loaded from an agent that had a larger one. */
  get overflowing(): boolean {
    return this.#share >= 1.5 * MAX_SHARE;
  }

  get #share(): number {
    return (this.#count * this.#costBytes) / this.budget.limit;
  }

  /** Throws unless one more chosen id can be remembered. */
  admitChosen(): void {
    if (!this.full) return;
    throw new Fault(
      "QUOTA_EXCEEDED",
      `${this.#count} used ids fill a third of memory_budget_bytes (${this.budget.limit}), so no more can be remembered: start with no id of your own, or reboot the guest`,
      { field: "id", ...limitFacts("memoryBudgetBytes", this.budget.limit) },
    );
  }

  get(id: string): IdUse | undefined {
    if (this.#count === 0) return undefined;
    const digest = hashOf(id);
    return this.#find(digest.readInt32LE(0), digest.readInt32LE(4))?.[USE];
  }

  add(id: string, use: IdUse, chosen: boolean): void {
    const digest = hashOf(id);
    this.#put(digest.readInt32LE(0), digest.readInt32LE(4), use, chosen);
  }

  /** Yields either the chosen ids or the generated ones, in the blocks that `import` reads. */
  *export(chosen: boolean): Iterable<Buffer> {
    const block = Buffer.alloc(1024 * EXPORTED_BYTES);
    let filled = 0;
    for (const { words, length } of this.#buckets.values()) {
      for (let at = 0; at < length; at += WORDS) {
        if ((words[at + LAST_PERIOD] === NEVER) !== chosen) continue;
        for (let word = 0; word <= USE; word++) filled = block.writeInt32LE(words[at + word] as number, filled);
        if (filled < block.length) continue;
        yield Buffer.from(block);
        filled = 0;
      }
    }
    if (filled > 0) yield block.subarray(0, filled);
  }

  import(block: Buffer, chosen: boolean): void {
    for (let at = 0; at + EXPORTED_BYTES <= block.length; at += EXPORTED_BYTES)
      this.#put(block.readInt32LE(at), block.readInt32LE(at + 4), block.readInt32LE(at + 8), chosen);
  }

  #find(low: number, high: number): Int32Array | undefined {
    const bucket = this.#buckets.get((low >>> 0) % BUCKETS);
    if (!bucket) return undefined;
    const { words, length } = bucket;
    for (let at = 0; at < length; at += WORDS)
      if (words[at] === low && words[at + 1] === high) return words.subarray(at, at + WORDS);
    return undefined;
  }

  #put(low: number, high: number, use: IdUse, chosen: boolean): void {
    const entry = Int32Array.of(low, high, use, chosen ? NEVER : this.#period + PERIODS);
    const known = this.#find(low, high);
    if (known?.[LAST_PERIOD] !== NEVER)
      this.#ledgers[chosen ? "chosen" : "generated"].append(Buffer.from(entry.buffer));
    if (known) known.set(entry);
    else this.#insert(entry);
  }

  #insert(entry: Int32Array): void {
    const key = ((entry[0] as number) >>> 0) % BUCKETS;
    const bucket = this.#buckets.get(key) ?? { words: new Int32Array(0), length: 0 };
    this.#buckets.set(key, bucket);
    if (bucket.length === bucket.words.length) bucket.words = withRoom(bucket.words);
    bucket.words.set(entry, bucket.length);
    bucket.length += WORDS;
    this.#count++;
    this.budget.add(this.#costBytes);
  }

  /** The ledger is ordered by time, so the expired entries are at its start. */
  #dropPassedEntries(): void {
    const ledger = this.#ledgers.generated;
    const period = this.#period;
    let passed = 0;
    for (const words of wordsOf(ledger))
      for (let at = 0; at < words.length && (words[at + LAST_PERIOD] as number) < period; at += WORDS) passed++;
    ledger.dropTo(ledger.start + passed * ENTRY_BYTES);
  }

  #forgetPassed(): void {
    const period = this.#period;
    this.#dropPassedEntries();
    for (const [key, bucket] of this.#buckets) {
      const { words, length } = bucket;
      let kept = 0;
      for (let at = 0; at < length; at += WORDS) {
        if ((words[at + LAST_PERIOD] as number) < period) continue;
        if (kept < at) words.copyWithin(kept, at, at + WORDS);
        kept += WORDS;
      }
      const forgotten = (length - kept) / WORDS;
      this.#count -= forgotten;
      this.budget.add(-forgotten * this.#costBytes);
      bucket.length = kept;
      if (kept === 0) this.#buckets.delete(key);
      else if (forgotten > 0 && kept < words.length / 1.5) bucket.words = withRoom(words.subarray(0, kept));
    }
  }
}

function wordsOf(ledger: ByteQueue): Int32Array[] {
  return ledger
    .views(ledger.start, ledger.end)
    .map(({ buffer, byteOffset, length }) => new Int32Array(buffer, byteOffset, length / Int32Array.BYTES_PER_ELEMENT));
}

function hashOf(id: string): Buffer {
  return hash("sha256", id, "buffer");
}

/** Returns a copy with capacity for 25% more entries. */
function withRoom(words: Int32Array): Int32Array {
  const entries = words.length / WORDS;
  const copy = new Int32Array((entries + Math.max(4, entries >> 2)) * WORDS);
  copy.set(words);
  return copy;
}
