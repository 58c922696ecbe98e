// Calls that find no room wait here in turn, for as long as other calls hold memory that they will soon give back.
import { Fault } from "../../fault.ts";
import { Charge, type Charges, type Priority } from "./charges.ts";

/** Large needs do not wait for less than this: some small call is always on its way. */
const WORTH_WAITING_BYTES = 256 * 1024;

/** A call, as the queue sees it. */
export interface Claimant {
  /** Lower for an older call. */
  readonly order: number;
  readonly peer: { readonly unreadAnswers: number };
}

export interface Claim {
  claimant: Claimant;
  charge: Charge;
  total: number;
  priority: Priority;
  /** For the refusal, such as "this request". */
  what: string;
  /** What the transport holds of the request while nobody reads it. */
  unreadBytes: number;
}

interface Waiter extends Claim {
  unread: Charge;
  waitedMs: number;
  /** How long it has been the first large claim, or undefined if it has not been. */
  firstMs: number | undefined;
  resolve(): void;
  reject(fault: Fault): void;
}

export interface QueueOptions {
  /** How long the first large claim holds out for headroom, and keeps later ones behind it. */
  patienceMs: number;
  maxWaitMs: number;
  /** What the calls that are not waiting will soon give back, apart from this one. */
  comingBytes(except: Claimant): number;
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

  /** Returns nothing if the claim is met at once. Throws or rejects if it cannot be met. A call has one claim at a time. */
  claim(claim: Claim): Promise<void> | undefined {
    const verdict = claim.priority === "bulk" && this.#bulkWaiters > 0 ? "wait" : this.#judge(claim, 0);
    if (verdict === "met") return undefined;
    const unread = new Charge();
    const mayWait =
      verdict === "wait" &&
      !this.has(claim.claimant) &&
      (claim.unreadBytes === 0 || this.#unreadBytes < this.charges.budget.limit / 4) &&
      this.charges.raise(unread, claim.unreadBytes, "ordinary");
    if (!mayWait) {
      // A call that is under way goes ahead of its turn sooner than fail.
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

  /** Call it when memory has been given back. */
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

  /** The oldest call goes first, except that a connection which has left answers unread goes after the others. */
  #review(): void {
    const inTurn = [...this.#waiters.values()].sort(
      ({ claimant: a }, { claimant: b }) => a.peer.unreadAnswers - b.peer.unreadAnswers || a.order - b.order,
    );
    const { patienceMs, maxWaitMs } = this.options;
    let firstBulk: Waiter | undefined;
    let smallMustWait = false;
    for (const waiter of inTurn) {
      if (!this.has(waiter.claimant)) continue;
      const { charge, total, priority } = waiter;
      let verdict: Verdict = "wait";
      if (waiter.waitedMs > maxWaitMs) {
        verdict = this.charges.raise(charge, total, priority) ? "met" : "refused";
      } else if (priority !== "bulk") {
        if (!smallMustWait || priority === "control") verdict = this.#judge(waiter, 0);
        smallMustWait ||= verdict === "wait";
      } else if (!firstBulk) {
        waiter.firstMs ??= 0;
        verdict = this.#judge(waiter, waiter.firstMs);
        if (verdict === "wait") firstBulk = waiter;
      } else if ((firstBulk.firstMs ?? 0) > patienceMs && this.#meetWithHeadroom(waiter)) {
        verdict = "met";
      }
      if (verdict === "met") this.#remove(waiter).resolve();
      else if (verdict === "refused") this.#remove(waiter).reject(this.#refusal(waiter));
    }
  }

  /** For a claim whose turn it is. */
  #judge(claim: Claim, firstMs: number): Verdict {
    const { charges, options } = this;
    const { charge, total, priority } = claim;
    if (priority !== "bulk") {
      if (charges.raise(charge, total, priority)) return "met";
      return options.comingBytes(claim.claimant) > 0 ? "wait" : "refused";
    }
    if (this.#meetWithHeadroom(claim)) return "met";
    const coming = options.comingBytes(claim.claimant);
    const roomWillCome = (): boolean =>
      coming >= WORTH_WAITING_BYTES && charges.budget.used - coming + total - charge.bytes <= charges.budget.limit;
    const goesNow = !roomWillCome() || (firstMs > options.patienceMs && charges.budget.hasFree(total - charge.bytes));
    if (goesNow && charges.raise(charge, total, priority)) return "met";
    return roomWillCome() ? "wait" : "refused";
  }

  #meetWithHeadroom({ charge, total }: Claim): boolean {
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
    return this.charges.budget.shortage(total, what);
  }
}

type Verdict = "met" | "wait" | "refused";
