// Accounts for the memory of connections, calls, requests and answers.
//
// That memory comes from two places. One is the agent's budget. The other is a small spare pool outside the budget,
// which serves only small needs, so that a call such as Cancel still gets through when the budget is exhausted. Each
// priority may fill the pool up to its own level, so the more important ones always find some left.
import { CallRefusal } from "../../fault.ts";
import type { Budget } from "../../memory/budget.ts";

const MiB = 1024 * 1024;

/**
 * How far each priority may fill the spare pool. The pool is part of the 64 MiB by which the agent may exceed its
 * budget.
 */
const SPARE_BYTES = {
  /** For a large request or answer. Memory that is charged at this priority is called bulk memory. */
  bulk: 0,
  ordinary: 7 * MiB,
  /** For the error answer with which a call is refused. */
  refusal: 8.5 * MiB,
  connection: 10 * MiB,
  /** A call that frees memory or reports status, such as Cancel or Stats. */
  control: 11.5 * MiB,
};
export type Priority = keyof typeof SPARE_BYTES;

/**
 * This much of the spare pool is used before the budget is asked at all, so that ordinary traffic does not evict output
 * history.
 */
const FIRST_SPARE_BYTES = 4 * MiB;

/** The memory that is counted for one thing, such as one request message. */
export class Charge {
  bytes = 0;
  /** The part of `bytes` that came from the spare pool, and the part that was charged with the priority "bulk". */
  spareBytes = 0;
  bulkBytes = 0;
}

export class Charges {
  /** The total charged for all large requests and answers. */
  bulkBytes = 0;
  spareBytes = 0;

  constructor(readonly budget: Budget) {}

  /** The error for a charge of `bytes` that could not be raised. `what` names the need, such as "this request". */
  refusal(bytes: number, what: string): CallRefusal {
    const { code, message, facts } = this.budget.shortage(bytes, what);
    return new CallRefusal(code, message, facts);
  }

  /**
   * Raises a charge to `total`, and returns false if there is no room. It prefers the spare pool to evicting anything
   * valuable from the budget.
   */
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

  /** Raises a charge only if memory is plentiful. This is for memory that only improves speed. */
  raiseIfPlentiful(charge: Charge, total: number): boolean {
    const plenty = this.spareBytes + total <= FIRST_SPARE_BYTES || this.budget.canGrow(total);
    return plenty && this.raise(charge, total, "ordinary");
  }

  /** Sets a charge to what is actually held, even if that exceeds the budget. */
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
   * Whether, after `bytes` more of bulk, the budget would still have as much free as all bulk charges hold together.
   * Requests need that headroom for what they are decoded into, and running programs need it for their output.
   */
  leavesHeadroom(bytes: number): boolean {
    return this.budget.hasFree(this.bulkBytes + 2 * bytes);
  }
}
