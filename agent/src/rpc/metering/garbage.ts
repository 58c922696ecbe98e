// The budget counts what the agent holds. What it has let go of stays resident until V8 collects it and malloc gives
// it back, and left to themselves those two let far more pile up than the agent may have. So this file asks them:
// during work, whenever too much may be garbage, and once more when the agent has gone quiet.
import { collectGarbage } from "@guestwire/linux";
import type { Budget } from "../../memory/budget.ts";

const MiB = 1024 * 1024;
/** The resident size is looked at whenever this much has been charged. */
const LOOK_AFTER_BYTES = MiB;
const MAX_SKIPPED_LOOKS = 16;
/** A collection, which takes some ten milliseconds, is made during work when this much may be garbage. */
const MAX_GARBAGE_BYTES = 12 * MiB;
const LATER_LOOK_MS = 1000;
/**
 * The agent is quiet when it has taken and released less than `QUIET_BYTES` in `QUIET_MS`. A collection makes V8 compile
 * some code again, so a short pause between commands must not count.
 */
const QUIET_MS = 10_000;
const QUIET_BYTES = MiB;
/** A quiet agent collects once it has taken and released this much in all. A few commands are not worth it. */
const WORTH_COLLECTING_BYTES = 8 * MiB;
const ARRAY_ITEM_BYTES = 8;

export class Garbage {
  /** Nothing reads it. It is stored so that the compiler does not leave its allocation out. */
  filler: unknown;
  #chargedBytes = 0;
  /** The least that the resident size has been above the budget's use, since the last collection. */
  #leastExcess = Infinity;
  #collectedResident = 0;
  /** What V8 held at the last look. */
  #heapBytes = 0;
  #skippedLooks = 0;
  #releasedBytes = 0;
  #laterLook: NodeJS.Timeout | undefined;
  /** What has been taken and released since the agent last collected for being quiet. */
  #turnoverBytes = 0;
  #quietWatch: NodeJS.Timeout | undefined;

  constructor(private readonly budget: Budget) {}

  /**
   * These bytes came in a new buffer, as all do over HTTP or TLS. V8 makes its cheap collection when the young generation
   * is full, and a buffer's content does not count toward that. An array of a quarter of its size makes it count, which
   * halves the cost of fast input: the dead buffers would otherwise be left to full collections.
   */
  noteRead(bytes: number): void {
    this.filler = new Array(Math.ceil(bytes / 4 / ARRAY_ITEM_BYTES));
    this.noteUse(bytes);
  }

  /** About this much memory has been taken, or is about to be. */
  noteUse(bytes: number): void {
    this.#noteTurnover(bytes);
    this.#chargedBytes += bytes;
    if (this.#chargedBytes < LOOK_AFTER_BYTES) return;
    this.#chargedBytes = 0;
    // Asking the kernel is slow, and a fast stream only uses the same buffers again, which V8's own figures show.
    const { total_physical_size, external_memory } = process.getBuiltinModule("node:v8").getHeapStatistics();
    const heapBytes = total_physical_size + external_memory;
    const steady = bytes < LOOK_AFTER_BYTES && Math.abs(heapBytes - this.#heapBytes) < LOOK_AFTER_BYTES;
    if (steady && ++this.#skippedLooks < MAX_SKIPPED_LOOKS) return;
    this.#skippedLooks = 0;
    this.#heapBytes = heapBytes;
    this.#look(bytes);
  }

  /** What is let go of at the end of some work is collected a little later, since no further use may come. */
  noteRelease(bytes: number): void {
    this.#noteTurnover(bytes);
    this.#releasedBytes += bytes;
    if (this.#releasedBytes < MAX_GARBAGE_BYTES || this.#laterLook) return;
    this.#laterLook = setTimeout(() => {
      this.#laterLook = undefined;
      this.#releasedBytes = 0;
      this.#look(Infinity);
    }, LATER_LOOK_MS).unref();
  }

  #noteTurnover(bytes: number): void {
    this.#turnoverBytes += bytes;
    if (!this.#quietWatch && this.#turnoverBytes >= WORTH_COLLECTING_BYTES) this.#collectWhenQuiet();
  }

  #collectWhenQuiet(): void {
    const before = this.#turnoverBytes;
    this.#quietWatch = setTimeout(() => {
      if (this.#turnoverBytes - before >= QUIET_BYTES) return this.#collectWhenQuiet();
      this.#quietWatch = undefined;
      this.#turnoverBytes = 0;
      this.#collect();
    }, QUIET_MS).unref();
  }

  #look(comingBytes: number): void {
    const resident = this.#residentBytes();
    const excess = resident - this.budget.used;
    this.#leastExcess = Math.min(this.#leastExcess, excess);
    // Room that was reserved and never used looks like garbage once it is given back, but adds nothing resident.
    const grows = resident + comingBytes > this.#collectedResident + MAX_GARBAGE_BYTES / 2;
    if (grows && excess > this.#leastExcess + MAX_GARBAGE_BYTES) this.#collect();
  }

  #collect(): void {
    collectGarbage();
    this.#collectedResident = this.#residentBytes();
    this.#leastExcess = this.#collectedResident - this.budget.used;
  }

  /**
   * Leaves out V8's young generation, as far as the unused budget covers it. A collection shrinks that, and drops compiled
   * code. If its growing back counted as garbage, work on many small objects would be compiled again and again.
   */
  #residentBytes(): number {
    const spaces = process.getBuiltinModule("node:v8").getHeapSpaceStatistics();
    const youngBytes = spaces.find(({ space_name }) => space_name === "new_space")?.physical_space_size ?? 0;
    return process.memoryUsage.rss() - Math.min(youngBytes, Math.max(0, this.budget.limit - this.budget.used));
  }
}
