// Finds files that look unchanged but may have been replaced by a rename.
//
// A rename keeps a file's size and time, and the files of one `git clone` often share their time. So after `mv a b` in
// the source, `b` can have the same size and time as the destination's old `b`. To catch that, this class records the
// size and time of each destination file that the source has removed or changed, such as `a`. Any other file with that
// size and time must be compared by checksum.
import { haveSameTime, type Item, SAME_TIME_MS } from "./listing.ts";

export class RenameCandidates {
  /** For each size, the modification times in whole milliseconds. */
  readonly #times = new Map<number, Set<number>>();

  get isEmpty(): boolean {
    return this.#times.size === 0;
  }

  /**
   * Records the destination's file `old`, unless `item`, the source's entry at that path, has the same size and time.
   */
  add(old: Item, item: Item | undefined): void {
    if (old.type !== "file" || old.size === 0) return;
    if (item?.size === old.size && haveSameTime(item, old)) return;
    const times = this.#times.get(old.size) ?? new Set();
    times.add(Math.floor(old.modifiedMs - SAME_TIME_MS)).add(Math.floor(old.modifiedMs + SAME_TIME_MS));
    this.#times.set(old.size, times);
  }

  hasSize(size: number): boolean {
    return this.#times.has(size);
  }

  matches({ size, modifiedMs }: Item): boolean {
    return this.#times.get(size)?.has(Math.floor(modifiedMs)) ?? false;
  }
}
