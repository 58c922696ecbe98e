// Where the memory for connections, calls, requests and answers is counted.
import type { Budget } from "../../memory/budget.ts";

const MiB = 1024 * 1024;

/**
 * Small needs are met from a spare amount outside the budget, so that they are met when the budget is spent. This is
 * how far each priority may fill it. It is part of the 64 MiB by which the agent may pass its budget.
 */
const SPARE_BYTES = {
  /** A large request or answer. */
  bulk: 0,
  ordinary: 7 * MiB,
  /** The answer that refuses a call. */
  refusal: 8.5 * MiB,
  connection: 10 * MiB,
  /** A call that frees memory or asks about it, such as Cancel. */
  control: 11.5 * MiB,
};
export type Priority = keyof typeof SPARE_BYTES;

/** This much of the spare amount is used before the budget is asked, so that ordinary traffic displaces no history. */
const FIRST_SPARE_BYTES = 4 * MiB;

/** The memory that is counted for one thing, such as one request message. */
export class Charge {
  bytes = 0;
  /** The parts of `bytes` that came from the spare amount, and that were taken as bulk. */
  spareBytes = 0;
  bulkBytes = 0;
}

export class Charges {
  /** What all large requests and answers hold. */
  bulkBytes = 0;
  spareBytes = 0;

  constructor(readonly budget: Budget) {}

  /** Raises a charge to `total` if there is room. Only as a last resort does anything of worth give way for it. */
  raise(charge: Charge, total: number, priority: Priority): boolean {
    const more = total - charge.bytes;
    if (more <= 0) return true;
    const spareFits = (ceiling: number): boolean => this.spareBytes + more <= ceiling;
    const ceiling = SPARE_BYTES[priority];
    if (spareFits(Math.min(ceiling, FIRST_SPARE_BYTES)) || (spareFits(ceiling) && !this.budget.hasFree(more))) {
      charge.spareBytes += more;
      this.spareBytes += more;
    } else if (this.budget.fits(more, "admission")) {
      const bulk = priority === "bulk" ? more : 0;
      charge.bulkBytes += bulk;
      this.bulkBytes += bulk;
      this.budget.add(more);
    } else {
      return false;
    }
    charge.bytes = total;
    return true;
  }

  /** Raises a charge for something that only buys speed, if memory is plentiful. */
  raiseIfPlenty(charge: Charge, total: number): boolean {
    const plenty = this.spareBytes + total <= FIRST_SPARE_BYTES || this.budget.canGrow(total);
    return plenty && this.raise(charge, total, "ordinary");
  }

  /** Makes a charge say what is held, whether or not there is room. */
  set(charge: Charge, total: number): void {
    const less = charge.bytes - total;
    if (less === 0) return;
    const spare = Math.max(0, Math.min(less, charge.spareBytes));
    const bulk = Math.max(0, charge.bulkBytes - total);
    charge.bytes = total;
    charge.spareBytes -= spare;
    this.spareBytes -= spare;
    charge.bulkBytes -= bulk;
    this.bulkBytes -= bulk;
    this.budget.add(spare - less);
  }

  /**
   * Whether, after `bytes` more of bulk, as much of the budget is free as all bulk holds. Requests need that room for
   * what they turn into, and running programs for their output.
   */
  leavesHeadroom(bytes: number): boolean {
    return this.budget.hasFree(this.bulkBytes + 2 * bytes);
  }
}
