// The budget counts what the agent holds. What it has let go of stays resident until V8 collects it and malloc gives
// it back, and left to themselves those two let far more pile up than the agent may have. So this file asks them.
import { getHeapSpaceStatistics, getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { trimHeap } from "@guestwire/linux";
import type { Budget } from "../../engine/budget.ts";

const MiB = 1024 * 1024;
/**
 * node:http2 reads each 64 KiB of a connection into new memory, and V8 lets 32 MiB of such buffers die before it looks
 * for them. A young collection takes a fraction of a millisecond, so fast input asks for one sooner.
 */
const YOUNG_AFTER_READ_BYTES = 4 * MiB;
/** The resident size is looked at whenever this much has been charged. */
const LOOK_AFTER_BYTES = MiB;
/** A full collection, which takes some ten milliseconds, is made when this much may be garbage. */
const MAX_GARBAGE_BYTES = 12 * MiB;
const MAX_SKIPPED_LOOKS = 16;
const LATER_LOOK_MS = 1000;
/** V8 would grow its young generation to 32 MiB. */
const MAX_YOUNG_BYTES = 8 * MiB;

type Collect = (options?: { type: "minor" }) => void;

export class Garbage {
  #readBytes = 0;
  #chargedBytes = 0;
  /** The least that the resident size has been above the budget's use, since the last full collection. */
  #leastExcess = Infinity;
  #collectedResident = 0;
  /** What V8 held at the last look. */
  #heapBytes = 0;
  #skippedLooks = 0;
  #releasedBytes = 0;
  #laterLook: NodeJS.Timeout | undefined;
  #youngMayGrow = true;
  #collect: Collect | undefined;

  constructor(private readonly budget: Budget) {}

  noteRead(bytes: number): void {
    this.#readBytes += bytes;
    if (this.#readBytes >= YOUNG_AFTER_READ_BYTES) {
      this.#readBytes = 0;
      this.#collector()({ type: "minor" });
    }
    this.noteUse(bytes);
  }

  /** About this much memory has been taken, or is about to be. */
  noteUse(bytes: number): void {
    this.#chargedBytes += bytes;
    if (this.#chargedBytes < LOOK_AFTER_BYTES) return;
    this.#chargedBytes = 0;
    // Asking the kernel is slow, and a fast stream only uses the same buffers again, which V8's own figures show.
    const { total_physical_size, external_memory } = getHeapStatistics();
    const heapBytes = total_physical_size + external_memory;
    const steady = bytes < LOOK_AFTER_BYTES && Math.abs(heapBytes - this.#heapBytes) < LOOK_AFTER_BYTES;
    if (steady && ++this.#skippedLooks < MAX_SKIPPED_LOOKS) return;
    this.#skippedLooks = 0;
    this.#heapBytes = heapBytes;
    this.#look(bytes);
    this.#boundYoungGeneration();
  }

  /** What is let go of at the end of some work is collected a little later, since no further use may come. */
  noteRelease(bytes: number): void {
    this.#releasedBytes += bytes;
    if (this.#releasedBytes < MAX_GARBAGE_BYTES || this.#laterLook) return;
    this.#laterLook = setTimeout(() => {
      this.#laterLook = undefined;
      this.#releasedBytes = 0;
      this.#look(Infinity);
    }, LATER_LOOK_MS).unref();
  }

  #look(comingBytes: number): void {
    const resident = process.memoryUsage.rss();
    const excess = resident - this.budget.used;
    this.#leastExcess = Math.min(this.#leastExcess, excess);
    // Room that was reserved and never used looks like garbage once it is given back, but adds nothing resident.
    const grows = resident + comingBytes > this.#collectedResident + MAX_GARBAGE_BYTES / 2;
    if (grows && excess > this.#leastExcess + MAX_GARBAGE_BYTES) this.#collectAll();
  }

  #collectAll(): void {
    const collect = this.#collector();
    collect();
    // V8 frees dead buffers on another thread, and waits for that at its next collection.
    collect({ type: "minor" });
    trimHeap();
    this.#collectedResident = process.memoryUsage.rss();
    this.#leastExcess = this.#collectedResident - this.budget.used;
  }

  /** The size is fixed when Node starts, but V8 reads the factor of growth each time. */
  #boundYoungGeneration(): void {
    const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space");
    const mayGrow = (young?.space_size ?? 0) < MAX_YOUNG_BYTES;
    if (mayGrow !== this.#youngMayGrow) setFlagsFromString(`--semi-space-growth-factor=${mayGrow ? 2 : 1}`);
    this.#youngMayGrow = mayGrow;
  }

  #collector(): Collect {
    if (this.#collect) return this.#collect;
    setFlagsFromString("--expose-gc");
    this.#collect = runInNewContext("gc") as Collect;
    // Node's cached bytecode for its own modules is good only under the flags that it started with.
    setFlagsFromString("--no-expose-gc");
    return this.#collect;
  }
}
