// Allocates the memory for one Exec's result.
//
// A result is of use only when it is whole. If many large results each got a part of the remaining memory, none of them
// could finish. So a result grows page by page only while the budget has plenty. After that it must reserve everything
// that it could still need, and its program is blocked until finished results have freed that much. If waiting looks
// hopeless, the result goes on page by page after all, until the budget is exhausted.

import type { Budget } from "../../memory/budget.ts";
import type { MemoryAccount } from "../../memory/byte-queue.ts";
import { PAGE_BYTES } from "../../memory/pages.ts";

/** A result stops waiting when no other result of at least half its size has obtained a reservation for this long. */
const NO_PROGRESS_MS = 2000;
/** A result stops waiting after this long in any case. */
const MAX_WAIT_MS = 60_000;

/**
 * The largest recent reservation, roughly, and its time. It tells a waiting result whether others of its size are being
 * served.
 */
const recentReservation = new WeakMap<Budget, { bytes: number; at: number }>();

export class ResultMemory implements MemoryAccount {
  #reserved = 0;
  #waitingSince: number | undefined;
  #gaveUp = false;

  constructor(private readonly budget: Budget) {}

  /** Charges the reservation first, and the budget for the rest. */
  add(bytes: number): void {
    const covered = Math.min(this.#reserved, Math.max(bytes, 0));
    this.#reserved -= covered;
    this.budget.add(bytes - covered);
  }

  /** Asks the budget for one more page of memory, for a result that could still grow by `remainingBytes`. */
  request(remainingBytes: number): "granted" | "wait" | "refused" {
    const { budget } = this;
    if (this.#reserved >= PAGE_BYTES || budget.canGrow(PAGE_BYTES)) return "granted";
    const now = performance.now();
    const wanted = Math.ceil(remainingBytes / PAGE_BYTES) * PAGE_BYTES;
    const recent = recentReservation.get(budget) ?? { bytes: 0, at: -Infinity };
    // A reservation is only an upper bound, so no call is ended and no record is forgotten for it.
    if (budget.hasFree(wanted, "result")) {
      this.#reserved += wanted;
      budget.add(wanted);
      if (2 * wanted >= recent.bytes || now - recent.at >= NO_PROGRESS_MS)
        recentReservation.set(budget, { bytes: wanted, at: now });
      return "granted";
    }
    this.#waitingSince ??= now;
    const progressAt = Math.max(this.#waitingSince, 2 * recent.bytes >= wanted ? recent.at : 0);
    if (!this.#gaveUp && now - progressAt < NO_PROGRESS_MS && now - this.#waitingSince < MAX_WAIT_MS) return "wait";
    this.#gaveUp = true;
    // Most results are far smaller than their limit, so this one may fit after all.
    return budget.fits(PAGE_BYTES, "admission") ? "granted" : "refused";
  }

  /** Releases what is left of the reservation. */
  release(): void {
    this.budget.add(-this.#reserved);
    this.#reserved = 0;
  }
}
