// The memory budget: one count of all the memory that callers can make the agent hold, and one limit for it.
//
// Charging and asking are separate steps. `add` only counts. `fits`, `hasFree`, `canGrow` and `admit` ask whether more
// bytes would fit, and before they say no, they have the registered reclaimers free what can be spared, such as old
// output. So asking can free memory, and can call back into any part of the agent that has registered a reclaimer.
import { Fault, limitFacts } from "../fault.ts";

/**
 * The share of the budget that an allocation may fill, by its purpose:
 * - `growth` only buys speed or history, such as a larger buffer or more retained output.
 * - `result` holds output that a caller is waiting for.
 * - `admission` lets a new call or execution begin.
 *
 * So callers that hoard output leave room for the results of others, and results leave room for new calls.
 */
const SHARES = { growth: 5 / 8, result: 7 / 8, admission: 1 };
export type Purpose = keyof typeof SHARES;

/** Whether the allocation fits now, or would fit if `moreFreedBytes` were freed too. */
export type HasRoom = (moreFreedBytes?: number) => boolean;

/**
 * Frees memory until `enough` returns true, or until all that is left is worth more than an allocation for `purpose`.
 */
export type Reclaimer = (enough: HasRoom, purpose: Purpose) => void;

export class Budget {
  used = 0;
  /** The part of `used` that was taken with `borrow`. */
  borrowed = 0;
  /** Called for each charge, just before the memory is allocated. */
  onCharge: (bytes: number) => void = () => {};
  /** Called whenever memory is released. */
  onRelease: (bytes: number) => void = () => {};
  /**
   * Ends the calls whose callers have stopped sending or reading. This comes after freeing caches and history, and
   * before forgetting any record.
   */
  endStalledCalls: (enough: () => boolean) => void = () => {};
  readonly #reclaimers: Reclaimer[] = [];

  constructor(readonly limit: number) {}

  /** Reclaimers are called in the order in which they were added. */
  addReclaimer(reclaimer: Reclaimer): void {
    this.#reclaimers.push(reclaimer);
  }

  /**
   * Charges for `bytes`, or releases them if the number is negative. It never refuses, and so can exceed the limit: ask
   * first, unless the bytes have already been promised to a caller.
   */
  add(bytes: number): void {
    if (bytes > 0) this.onCharge(bytes);
    else this.onRelease(-bytes);
    this.used += bytes;
  }

  /** Whether `bytes` more fit, after reclaiming everything that is worth less than `purpose`. */
  fits(bytes: number, purpose: Purpose): boolean {
    const ceiling = this.limit * SHARES[purpose] - bytes;
    const enough: HasRoom = (moreFreedBytes = 0) => this.used - moreFreedBytes <= ceiling;
    if (ceiling < 0) return false;
    this.#reclaim(enough, "growth");
    if (purpose === "growth" || enough()) return enough();
    this.endStalledCalls(enough);
    this.#reclaim(enough, purpose);
    return enough();
  }

  /**
   * Whether `bytes` more fit, after reclaiming only as much as growth may: caches and history, but no call or record.
   */
  hasFree(bytes: number, purpose: Purpose = "admission"): boolean {
    const ceiling = this.limit * SHARES[purpose] - bytes;
    const enough = (): boolean => this.used <= ceiling;
    if (ceiling >= 0) this.#reclaim(enough, "growth");
    return enough();
  }

  canGrow(bytes: number): boolean {
    return this.fits(bytes, "growth");
  }

  /** Throws QUOTA_EXCEEDED unless there is room for new work of this size. It charges nothing. */
  admit(bytes: number, what: string): void {
    if (!this.fits(bytes, "admission")) throw this.shortage(bytes, what);
  }

  /**
   * Charges for the answer of a read-only call, and returns the function that releases the charge. While other such
   * calls hold memory, it throws rather than end calls or forget records to make room. The RPC layer then queues the
   * call and runs it again.
   */
  borrow(bytes: number, what: string): () => void {
    if (this.borrowed > 0 && !this.hasFree(bytes)) throw this.shortage(bytes, what);
    this.admit(bytes, what);
    this.add(bytes);
    this.borrowed += bytes;
    return () => {
      this.borrowed -= bytes;
      this.add(-bytes);
    };
  }

  shortage(bytes: number, what: string): Fault {
    return new Fault(
      "QUOTA_EXCEEDED",
      `no memory for ${what}: it needs ${bytes} bytes, and ${this.used} of memory_budget_bytes (${this.limit}) are in use; read or release other executions, then retry`,
      limitFacts("memoryBudgetBytes", this.limit),
    );
  }

  #reclaim(enough: HasRoom, purpose: Purpose): void {
    for (const reclaimer of this.#reclaimers) if (!enough()) reclaimer(enough, purpose);
  }
}
