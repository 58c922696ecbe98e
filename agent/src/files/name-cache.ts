// Caches the sorted names of directories from one page of a listing or a search to the next. Any entry may be evicted
// at any time.
import type { ByteString } from "@guestwire/linux";
import type { Budget } from "../memory/budget.ts";
import type { SortedNames } from "./sorted-names.ts";

/** The most of the budget that all kept names may take. */
const BUDGET_SHARE = 1 / 4;
const MAX_ENTRIES = 256;
const EXPIRY_MS = 60_000;

interface Entry {
  directory: string;
  names: SortedNames;
  timer: NodeJS.Timeout;
}

export class NameCache {
  /** Least recently used first. */
  readonly #entries = new Map<string, Entry>();

  constructor(private readonly budget: Budget) {
    budget.addReclaimer((enough, purpose) => {
      if (purpose !== "growth") this.#evictUntil(enough);
    });
  }

  /**
   * Removes and returns the cached names, if they belong to this directory and continue after `last`. The caller must
   * then `keep` or release them.
   */
  take(key: string, directory: string, last: ByteString): SortedNames | undefined {
    const entry = this.#entries.get(key);
    if (entry?.directory !== directory) return undefined;
    const { floor, ceiling } = entry.names;
    if (last < floor || (ceiling !== undefined && last >= ceiling)) return undefined;
    clearTimeout(entry.timer);
    this.#entries.delete(key);
    return entry.names;
  }

  keep(key: string, directory: string, names: SortedNames): void {
    this.#evict(key);
    this.#evictUntil(() => {
      const bytes = [...this.#entries.values()].reduce((sum, entry) => sum + entry.names.bytes, names.bytes);
      return this.#entries.size < MAX_ENTRIES && bytes <= this.budget.limit * BUDGET_SHARE;
    });
    this.#entries.set(key, { directory, names, timer: setTimeout(() => this.#evict(key), EXPIRY_MS).unref() });
  }

  #evictUntil(enough: () => boolean): void {
    for (const key of this.#entries.keys()) {
      if (enough()) return;
      this.#evict(key);
    }
  }

  #evict(key: string): void {
    const entry = this.#entries.get(key);
    clearTimeout(entry?.timer);
    entry?.names.release();
    this.#entries.delete(key);
  }
}
