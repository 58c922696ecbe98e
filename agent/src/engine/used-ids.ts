import type { Budget } from "./budget.ts";

const GENERATIONS = 10;
const ENTRY_OVERHEAD_BYTES = 64;
/** Stands for an id that only a Cancel used. */
export const CANCELLED_ID = -1;

/** Enough of a fingerprint to choose between two refusals, as a number that needs no allocation. */
export function shortFingerprint(fingerprint: string | undefined): number {
  return fingerprint === undefined ? CANCELLED_ID : Number.parseInt(fingerprint.slice(0, 7), 16);
}

/** The ids whose records are gone. They age in generations, so an entry needs no time of its own. */
export class UsedIds {
  readonly #generations = [{ ids: new Map<string, number>(), bytes: 0 }];

  constructor(
    private readonly budget: Budget,
    memoryMs: number,
  ) {
    setInterval(() => this.#age(), Math.ceil(memoryMs / GENERATIONS)).unref();
  }

  get(id: string): number | undefined {
    return this.#generations.find(({ ids }) => ids.has(id))?.ids.get(id);
  }

  add(id: string, fingerprint: number): void {
    const newest = this.#generations[0];
    if (!newest || newest.ids.has(id)) return;
    newest.ids.set(id, fingerprint);
    newest.bytes += id.length + ENTRY_OVERHEAD_BYTES;
    this.budget.add(id.length + ENTRY_OVERHEAD_BYTES);
  }

  *entries(): Iterable<[string, number]> {
    for (const { ids } of this.#generations) yield* ids;
  }

  #age(): void {
    this.#generations.unshift({ ids: new Map(), bytes: 0 });
    for (const { bytes } of this.#generations.splice(GENERATIONS + 1)) this.budget.add(-bytes);
  }
}
