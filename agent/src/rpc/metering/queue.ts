// The queue in which calls wait for memory. A call's request for memory is a "claim". A claim that cannot be met at
// once waits for as long as other calls hold memory that they will soon release, and is otherwise refused.
//
// - Claims are served oldest call first, in two lines: bulk claims, and small ones. A control call may pass other small
//   claims.
// - The first bulk claim prefers to wait until it leaves headroom (see `Charges.leavesHeadroom`). After `stallLimitMs`
//   it accepts any free memory, and later bulk claims that do leave headroom may pass it.
// - No claim waits longer than `maxWaitMs`.
import { Fault } from "../../fault.ts";
import { Charge, type Charges, type Priority } from "./charges.ts";

/**
 * A bulk claim waits only if at least this much is about to be released. Some small call is nearly always in progress,
 * and is not worth waiting for.
 */
const WORTH_WAITING_BYTES = 256 * 1024;

/** A call, as the queue sees it. */
export interface Claimant {
  /** The call's position in the order of arrival. */
  readonly order: number;
  readonly peer: { readonly unreadAnswers: number };
}

export interface Claim {
  claimant: Claimant;
  charge: Charge;
  total: number;
  priority: Priority;
  /** Names the need in a refusal's message, such as "this request". */
  what: string;
  /** How much of the request the transport may buffer during the wait. That memory is charged too. */
  unreadBytes: number;
}

interface Waiter extends Claim {
  unread: Charge;
  waitedMs: number;
  /** How long it has been first in the line of bulk claims, or undefined if it has never been first. */
  firstMs: number | undefined;
  resolve(): void;
  reject(fault: Fault): void;
}

export interface QueueOptions {
  /** How long the first bulk claim waits for headroom, and blocks the bulk claims behind it. */
  stallLimitMs: number;
  maxWaitMs: number;
  /** The memory that will soon be released by the calls that are not queued, other than `except`. */
  soonFreedBytes(except: Claimant): number;
}

export class MemoryQueue {
  readonly #waiters = new Map<Claimant, Waiter>();
  #bulkWaiters = 0;
  #unreadBytes = 0;
  #reviewDue = false;

  constructor(
    private readonly charges: Charges,
    private readonly options: QueueOptions,
  ) {}

  get size(): number {
    return this.#waiters.size;
  }

  has(claimant: Claimant): boolean {
    return this.#waiters.has(claimant);
  }

  /**
   * Returns undefined if the claim is met at once, and a promise if it has to wait. Throws or rejects if it cannot be
   * met. A call may have only one claim at a time.
   */
  claim(claim: Claim): Promise<void> | undefined {
    const outcome = claim.priority === "bulk" && this.#bulkWaiters > 0 ? "wait" : this.#tryClaim(claim, 0);
    if (outcome === "met") return undefined;
    const unread = new Charge();
    const mayWait =
      outcome === "wait" &&
      !this.has(claim.claimant) &&
      (claim.unreadBytes === 0 || this.#unreadBytes < this.charges.budget.limit / 4) &&
      this.charges.raise(unread, claim.unreadBytes, "ordinary");
    if (!mayWait) {
      // A call that already holds bulk memory may jump the queue rather than fail.
      if (claim.charge.bulkBytes > 0 && this.charges.raise(claim.charge, claim.total, claim.priority)) return undefined;
      throw this.#refusal(claim);
    }
    return new Promise((resolve, reject) => {
      this.#waiters.set(claim.claimant, { ...claim, unread, waitedMs: 0, firstMs: undefined, resolve, reject });
      this.#unreadBytes += unread.bytes;
      if (claim.priority === "bulk") this.#bulkWaiters++;
      this.reviewSoon();
    });
  }

  withdraw(claimant: Claimant): void {
    const waiter = this.#waiters.get(claimant);
    if (waiter) this.#remove(waiter).reject(new Fault("ABORTED", "the caller left"));
  }

  /** Schedules a review of the waiting claims. Call it whenever memory has been released. */
  reviewSoon(): void {
    if (this.#reviewDue || this.#waiters.size === 0) return;
    this.#reviewDue = true;
    setImmediate(() => {
      this.#reviewDue = false;
      this.#review();
    });
  }

  tick(elapsedMs: number): void {
    for (const waiter of this.#waiters.values()) {
      waiter.waitedMs += elapsedMs;
      if (waiter.firstMs !== undefined) waiter.firstMs += elapsedMs;
    }
    this.reviewSoon();
  }

  /**
   * Tries the waiting claims, oldest call first. Calls on a connection that has left answers unread go after the
   * others.
   */
  #review(): void {
    const inOrder = [...this.#waiters.values()].sort(
      ({ claimant: a }, { claimant: b }) => a.peer.unreadAnswers - b.peer.unreadAnswers || a.order - b.order,
    );
    const { stallLimitMs, maxWaitMs } = this.options;
    let firstBulk: Waiter | undefined;
    let smallMustWait = false;
    for (const waiter of inOrder) {
      if (!this.has(waiter.claimant)) continue;
      const { charge, total, priority } = waiter;
      let outcome: Outcome = "wait";
      if (waiter.waitedMs > maxWaitMs) {
        outcome = this.charges.raise(charge, total, priority) ? "met" : "refused";
      } else if (priority !== "bulk") {
        if (!smallMustWait || priority === "control") outcome = this.#tryClaim(waiter, 0);
        smallMustWait ||= outcome === "wait";
      } else if (!firstBulk) {
        waiter.firstMs ??= 0;
        outcome = this.#tryClaim(waiter, waiter.firstMs);
        if (outcome === "wait") firstBulk = waiter;
      } else if ((firstBulk.firstMs ?? 0) > stallLimitMs && this.#grantWithHeadroom(waiter)) {
        outcome = "met";
      }
      if (outcome === "met") this.#remove(waiter).resolve();
      else if (outcome === "refused") this.#remove(waiter).reject(this.#refusal(waiter));
    }
  }

  /** Tries to meet a claim that is first in its line, and otherwise decides whether it should wait or be refused. */
  #tryClaim(claim: Claim, firstMs: number): Outcome {
    const { charges, options } = this;
    const { charge, total, priority } = claim;
    if (priority !== "bulk") {
      if (charges.raise(charge, total, priority)) return "met";
      return options.soonFreedBytes(claim.claimant) > 0 ? "wait" : "refused";
    }
    if (this.#grantWithHeadroom(claim)) return "met";
    const soonFreed = options.soonFreedBytes(claim.claimant);
    const roomWillCome = (): boolean =>
      soonFreed >= WORTH_WAITING_BYTES &&
      charges.budget.used - soonFreed + total - charge.bytes <= charges.budget.limit;
    const goesNow = !roomWillCome() || (firstMs > options.stallLimitMs && charges.budget.hasFree(total - charge.bytes));
    if (goesNow && charges.raise(charge, total, priority)) return "met";
    return roomWillCome() ? "wait" : "refused";
  }

  #grantWithHeadroom({ charge, total }: Claim): boolean {
    return this.charges.leavesHeadroom(total - charge.bytes) && this.charges.raise(charge, total, "bulk");
  }

  #remove(waiter: Waiter): Waiter {
    this.#waiters.delete(waiter.claimant);
    if (waiter.priority === "bulk") this.#bulkWaiters--;
    this.#unreadBytes -= waiter.unread.bytes;
    this.charges.set(waiter.unread, 0);
    this.reviewSoon();
    return waiter;
  }

  #refusal({ total, what }: Claim): Fault {
    return this.charges.refusal(total, what);
  }
}

type Outcome = "met" | "wait" | "refused";
