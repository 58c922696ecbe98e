import { Fault, limitFacts } from "../fault.ts";

/** Buffers stop growing at this share, so that bulk output never locks out a new start. */
const GROWTH_SHARE = 7 / 8;

/** Frees memory until `enough` says so or nothing is left to free. Only admission may cost records. */
export type Relief = (enough: () => boolean, purpose: "growth" | "admission") => void;

/** Counts the memory that callers make the agent hold. */
export class Budget {
  used = 0;
  /** The part of `used` that is in messages which have not yet come whole. */
  arriving = 0;
  relief: Relief = () => {};

  constructor(readonly limit: number) {}

  /** Always succeeds, and may pass the limit: ask first, unless the bytes are already promised. */
  add(bytes: number): void {
    this.used += bytes;
  }

  canGrow(bytes: number): boolean {
    return this.#fits(this.limit * GROWTH_SHARE - bytes, "growth");
  }

  /** Throws unless there is room for new work of this size. */
  admit(bytes: number, what: string): void {
    if (this.#fits(this.limit - bytes, "admission")) return;
    throw new Fault(
      "QUOTA_EXCEEDED",
      `no memory for ${what}: it needs ${bytes} bytes, and ${this.used} of memory_budget_bytes (${this.limit}) are in use; read or release other executions, then retry`,
      limitFacts("memoryBudgetBytes", this.limit),
    );
  }

  #fits(ceiling: number, purpose: Parameters<Relief>[1]): boolean {
    if (this.used > ceiling && ceiling >= 0) this.relief(() => this.used <= ceiling, purpose);
    return this.used <= ceiling;
  }
}
