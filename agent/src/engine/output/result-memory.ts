// The memory for one Exec's result. A result is of use only when it is whole, so many large ones must not each get a
// part of what is left. While the budget has plenty, a result grows page by page. After that it must reserve all that it
// could still need, and its program waits until that much is free, as results that are complete leave.

import type { Budget } from "../../memory/budget.ts";
import type { MemoryAccount } from "../../memory/byte-queue.ts";
import { PAGE_BYTES } from "../../memory/pages.ts";

/** Waiting ends when no result of about this one's size has been given its reservation for this long. */
const PATIENCE_MS = 2000;
/** However well the others are served. */
const MAX_WAIT_MS = 60_000;

/** The largest reservation of the last PATIENCE_MS. */
const recentReservation = new WeakMap<Budget, { bytes: number; at: number }>();

export class ResultMemory implements MemoryAccount {
  #reserved = 0;
  #waitingSince: number | undefined;
  #gaveUp = false;

  constructor(private readonly budget: Budget) {}

  /** Pays from the reservation first. */
  add(bytes: number): void {
    const covered = Math.min(this.#reserved, Math.max(bytes, 0));
    this.#reserved -= covered;
    this.budget.add(bytes - covered);
  }

  /** Asks for the next page of a result that could still grow by `remainingBytes`. */
  request(remainingBytes: number): "granted" | "wait" | "refused" {
    const { budget } = this;
    if (this.#reserved >= PAGE_BYTES || budget.canGrow(PAGE_BYTES)) return "granted";
    const now = performance.now();
    const wanted = Math.ceil(remainingBytes / PAGE_BYTES) * PAGE_BYTES;
    const recent = recentReservation.get(budget) ?? { bytes: 0, at: -Infinity };
    // A reservation is only a guess, so nothing that is owed gives way to it.
    if (budget.hasFree(wanted, "result")) {
      this.#reserved += wanted;
      budget.add(wanted);
      if (2 * wanted >= recent.bytes || now - recent.at >= PATIENCE_MS)
        recentReservation.set(budget, { bytes: wanted, at: now });
      return "granted";
    }
    this.#waitingSince ??= now;
    const hopefulSince = Math.max(this.#waitingSince, 2 * recent.bytes >= wanted ? recent.at : 0);
    if (!this.#gaveUp && now - hopefulSince < PATIENCE_MS && now - this.#waitingSince < MAX_WAIT_MS) return "wait";
    this.#gaveUp = true;
    // Most results are far smaller than their limit, so this one may fit after all.
    return budget.fits(PAGE_BYTES, "admission") ? "granted" : "refused";
  }

  /** Returns what is left of the reservation. */
  release(): void {
    this.budget.add(-this.#reserved);
    this.#reserved = 0;
  }
}
