import { Fault, limitFacts } from "../fault.ts";

/**
 * How far each kind of use may fill the budget. What only buys speed or history stops first, so that callers who hoard
 * output leave room for the results of others, and those leave room for new calls.
 */
const SHARES = { growth: 5 / 8, result: 7 / 8, admission: 1 };
export type Purpose = keyof typeof SHARES;

/** Whether there is room now, or would be with `moreFreedBytes` gone too. */
export type HasRoom = (moreFreedBytes?: number) => boolean;

/** Frees memory until `enough` says so, or until nothing is left that `purpose` is worth. */
export type Reclaimer = (enough: HasRoom, purpose: Purpose) => void;

/** Counts the memory that callers make the agent hold. */
export class Budget {
  used = 0;
  /** The part of `used` that was taken with `borrow`. */
  borrowed = 0;
  /** Told of each charge, just before its memory is taken. */
  onCharge: (bytes: number) => void = () => {};
  /** Told whenever memory is given back. */
  onRelease: (bytes: number) => void = () => {};
  /** Frees what callers that have stopped sending or reading hold. They give way before anything that is owed does. */
  endStalledCalls: (enough: () => boolean) => void = () => {};
  readonly #reliefs: Reclaimer[] = [];

  constructor(readonly limit: number) {}

  /** Registers a holder of memory that can give some up. Holders are asked in the order of their registration. */
  addReclaimer(relief: Reclaimer): void {
    this.#reliefs.push(relief);
  }

  /** Always succeeds, and may pass the limit: ask first, unless the bytes are already promised. */
  add(bytes: number): void {
    if (bytes > 0) this.onCharge(bytes);
    else this.onRelease(-bytes);
    this.used += bytes;
  }

  /** Whether `bytes` more fit, after whatever is finished has given way. */
  fits(bytes: number, purpose: Purpose): boolean {
    const ceiling = this.limit * SHARES[purpose] - bytes;
    const enough: HasRoom = (moreFreedBytes = 0) => this.used - moreFreedBytes <= ceiling;
    if (ceiling < 0) return false;
    this.#relieve(enough, "growth");
    if (purpose === "growth" || enough()) return enough();
    this.endStalledCalls(enough);
    this.#relieve(enough, purpose);
    return enough();
  }

  /** Whether `bytes` more are free, after only what is of least worth has given way. */
  hasFree(bytes: number, purpose: Purpose = "admission"): boolean {
    const ceiling = this.limit * SHARES[purpose] - bytes;
    const enough = (): boolean => this.used <= ceiling;
    if (ceiling >= 0) this.#relieve(enough, "growth");
    return enough();
  }

  canGrow(bytes: number): boolean {
    return this.fits(bytes, "growth");
  }

  /** Throws unless there is room for new work of this size. */
  admit(bytes: number, what: string): void {
    if (!this.fits(bytes, "admission")) throw this.shortage(bytes, what);
  }

  /**
   * Charges for the answer of a call that only reads, and returns what gives the bytes back. While other such calls
   * are at work it throws sooner than displace what is owed: the call then waits its turn, and is run again.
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

  #relieve(enough: HasRoom, purpose: Purpose): void {
    for (const relief of this.#reliefs) if (!enough()) relief(enough, purpose);
  }
}
