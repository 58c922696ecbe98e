// Caches the sorted names of directories from one page of a listing or a search to the next. Any entry may be evicted
// at any time.
import type { ByteString } from "@guestwire/linux";
import type { Budget } from "../memory/budget.ts";
import type { SortedNames } from "./sorted-names.ts";

/** The most of the budget that all kept names may take. */
const BUDGET_SHARE = 1 / 4;
const MAX_KEPT = 256;
const KEPT_MS = 60_000;

interface Kept {
  directory: string;
  names: SortedNames;
  timer: NodeJS.Timeout;
}

export class KeptNames {
  /** Least recently used first. */
  readonly #kept = new Map<string, Kept>();

  constructor(private readonly budget: Budget) {
    budget.addReclaimer((enough, purpose) => {
      if (purpose !== "growth") this.#giveUpUntil(enough);
    });
  }

  /**
   * Removes and returns the cached names, if they belong to this directory and continue after `last`. The caller must
   * then `keep` or release them.
   */
  take(key: string, directory: string, last: ByteString): SortedNames | undefined {
    const kept = this.#kept.get(key);
    if (kept?.directory !== directory) return undefined;
    const { floor, ceiling } = kept.names;
    if (last < floor || (ceiling !== undefined && last >= ceiling)) return undefined;
    clearTimeout(kept.timer);
    this.#kept.delete(key);
    return kept.names;
  }

  keep(key: string, directory: string, names: SortedNames): void {
    this.#giveUp(key);
    this.#giveUpUntil(() => {
      const bytes = [...this.#kept.values()].reduce((sum, kept) => sum + kept.names.bytes, names.bytes);
      return this.#kept.size < MAX_KEPT && bytes <= this.budget.limit * BUDGET_SHARE;
    });
    this.#kept.set(key, { directory, names, timer: setTimeout(() => this.#giveUp(key), KEPT_MS).unref() });
  }

  #giveUpUntil(enough: () => boolean): void {
    for (const key of this.#kept.keys()) {
      if (enough()) return;
      this.#giveUp(key);
    }
  }

  #giveUp(key: string): void {
    const kept = this.#kept.get(key);
    clearTimeout(kept?.timer);
    kept?.names.release();
    this.#kept.delete(key);
  }
}
