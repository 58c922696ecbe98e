// Decides when to force a garbage collection.
//
// The budget counts only the memory that the agent still references. Released memory stays resident until V8 collects
// it and malloc returns it to the kernel, and left alone those two let far more pile up than the agent's memory bound
// allows. So a collection is forced during work whenever too much may be garbage, and once more when the agent has gone
// quiet.
//
// Garbage is estimated from the "excess": the resident size minus the budget's use. When the excess has grown by
// MAX_GARBAGE_BYTES over its lowest value since the last collection, the growth is taken to be garbage.
import { collectGarbage } from "@guestwire/linux";
import type { Budget } from "../../memory/budget.ts";

const MiB = 1024 * 1024;
/** The resident size is checked each time this much more has been charged. */
const CHECK_AFTER_BYTES = MiB;
const MAX_SKIPPED_CHECKS = 16;
/** A collection takes about 10 ms. One is forced during work when this much may be garbage. */
const MAX_GARBAGE_BYTES = 12 * MiB;
const DELAYED_CHECK_MS = 1000;
/**
 * The agent is quiet when it has allocated and released less than `QUIET_BYTES` in `QUIET_MS`. A collection makes V8
 * recompile some code, so a short pause between commands must not count as quiet.
 */
const QUIET_MS = 10_000;
const QUIET_BYTES = MiB;
/**
 * A quiet agent collects only after it has allocated and released this much in total. A few commands do not justify a
 * collection.
 */
const WORTH_COLLECTING_BYTES = 8 * MiB;
const ARRAY_ITEM_BYTES = 8;

export class GcScheduler {
  /** Never read. The array from `noteRead` is stored here so that the compiler cannot optimize its allocation away. */
  youngGenerationFiller: unknown;
  #chargedBytes = 0;
  /** The lowest excess seen since the last collection. */
  #leastExcess = Infinity;
  #collectedResident = 0;
  /** The size of V8's heap and external memory at the last check. */
  #heapBytes = 0;
  #skippedChecks = 0;
  #releasedBytes = 0;
  #delayedCheck: NodeJS.Timeout | undefined;
  /** The bytes allocated and released since the last collection of a quiet agent. */
  #turnoverBytes = 0;
  #quietTimer: NodeJS.Timeout | undefined;

  constructor(private readonly budget: Budget) {}

  /**
   * Reports bytes that arrived in a newly allocated buffer, as all do over HTTP or TLS. V8 runs its cheap collection
   * when the young generation is full, but a buffer's content does not count toward that. Allocating an array of a
   * quarter of the buffer's size makes it count. That halves the cost of fast input, whose dead buffers would otherwise
   * be left to full collections.
   */
  noteRead(bytes: number): void {
    this.youngGenerationFiller = new Array(Math.ceil(bytes / 4 / ARRAY_ITEM_BYTES));
    this.noteUse(bytes);
  }

  /** Reports that about this much memory has been allocated, or is about to be. */
  noteUse(bytes: number): void {
    this.#noteTurnover(bytes);
    this.#chargedBytes += bytes;
    if (this.#chargedBytes < CHECK_AFTER_BYTES) return;
    this.#chargedBytes = 0;
    // Reading the resident size from the kernel is slow. Most checks are skipped while V8's own figures are steady, as
    // they are for a fast stream that reuses its buffers.
    const { total_physical_size, external_memory } = process.getBuiltinModule("node:v8").getHeapStatistics();
    const heapBytes = total_physical_size + external_memory;
    const steady = bytes < CHECK_AFTER_BYTES && Math.abs(heapBytes - this.#heapBytes) < CHECK_AFTER_BYTES;
    if (steady && ++this.#skippedChecks < MAX_SKIPPED_CHECKS) return;
    this.#skippedChecks = 0;
    this.#heapBytes = heapBytes;
    this.#check(bytes);
  }

  /**
   * Reports released memory. A check is scheduled for a little later, because no further allocation may come to trigger
   * one.
   */
  noteRelease(bytes: number): void {
    this.#noteTurnover(bytes);
    this.#releasedBytes += bytes;
    if (this.#releasedBytes < MAX_GARBAGE_BYTES || this.#delayedCheck) return;
    this.#delayedCheck = setTimeout(() => {
      this.#delayedCheck = undefined;
      this.#releasedBytes = 0;
      this.#check(Infinity);
    }, DELAYED_CHECK_MS).unref();
  }

  #noteTurnover(bytes: number): void {
    this.#turnoverBytes += bytes;
    if (!this.#quietTimer && this.#turnoverBytes >= WORTH_COLLECTING_BYTES) this.#collectWhenQuiet();
  }

  #collectWhenQuiet(): void {
    const before = this.#turnoverBytes;
    this.#quietTimer = setTimeout(() => {
      if (this.#turnoverBytes - before >= QUIET_BYTES) return this.#collectWhenQuiet();
      this.#quietTimer = undefined;
      this.#turnoverBytes = 0;
      this.#collect();
    }, QUIET_MS).unref();
  }

  #check(pendingBytes: number): void {
    const resident = this.#residentBytes();
    const excess = resident - this.budget.used;
    this.#leastExcess = Math.min(this.#leastExcess, excess);
    // Memory that was reserved and never touched raises the excess when it is released, although it is not garbage. So
    // the resident size must have grown too.
    const grows = resident + pendingBytes > this.#collectedResident + MAX_GARBAGE_BYTES / 2;
    if (grows && excess > this.#leastExcess + MAX_GARBAGE_BYTES) this.#collect();
  }

  #collect(): void {
    collectGarbage();
    this.#collectedResident = this.#residentBytes();
    this.#leastExcess = this.#collectedResident - this.budget.used;
  }

  /**
   * The resident size minus V8's young generation, of which no more is subtracted than the budget has unused. A
   * collection shrinks the young generation and drops compiled code. If its regrowth counted as garbage, work on many
   * small objects would be recompiled again and again.
   */
  #residentBytes(): number {
    const spaces = process.getBuiltinModule("node:v8").getHeapSpaceStatistics();
    const youngBytes = spaces.find(({ space_name }) => space_name === "new_space")?.physical_space_size ?? 0;
    return process.memoryUsage.rss() - Math.min(youngBytes, Math.max(0, this.budget.limit - this.budget.used));
  }
}
