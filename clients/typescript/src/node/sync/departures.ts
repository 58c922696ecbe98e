// The sizes and times of the destination's files that the source no longer has at their paths. A rename keeps both, and the
// files of one `git clone` share their times. So such a file may now lie in the place of another, and look just like it.
import { haveSameTime, type Item, SAME_TIME_MS } from "./listing.ts";

export class Departures {
  /** Times in whole milliseconds, by size. */
  readonly #times = new Map<number, Set<number>>();

  get isEmpty(): boolean {
    return this.#times.size === 0;
  }

  /** Takes what the destination has at a path, and what the source has there. */
  note(old: Item, item: Item | undefined): void {
    if (old.type !== "file" || old.size === 0) return;
    if (item?.size === old.size && haveSameTime(item, old)) return;
    const times = this.#times.get(old.size) ?? new Set();
    times.add(Math.floor(old.modifiedMs - SAME_TIME_MS)).add(Math.floor(old.modifiedMs + SAME_TIME_MS));
    this.#times.set(old.size, times);
  }

  hasSize(size: number): boolean {
    return this.#times.has(size);
  }

  hasOneLike({ size, modifiedMs }: Item): boolean {
    return this.#times.get(size)?.has(Math.floor(modifiedMs)) ?? false;
  }
}
