import type { Budget } from "./budget.ts";

/** This many answers are kept without asking the budget, so that a program can be signalled when memory is short. */
const ALWAYS_KEPT = 64;
/** A request id of the longest kind, in a map. */
const ANSWER_BYTES = 384;

/** The answers to one execution's Signal calls, so that a retry sends no second signal. */
export class SentSignals {
  /** Oldest first. */
  readonly #answers = new Map<string, { delivered: boolean; at: number }>();

  constructor(
    private readonly budget: Budget,
    private readonly memoryMs: number,
  ) {}

  /** The registry charges this with the record. */
  get bytes(): number {
    return this.#answers.size * ANSWER_BYTES;
  }

  /** Calls `send`, unless this request was answered before. */
  once(requestId: string, send: () => boolean): boolean {
    const known = this.#answers.get(requestId);
    if (known) return known.delivered;
    const now = performance.now();
    for (const [id, { at }] of this.#answers) {
      if (this.#answers.size < ALWAYS_KEPT || now - at < this.memoryMs) break;
      this.#answers.delete(id);
    }
    if (this.#answers.size >= ALWAYS_KEPT) this.budget.admit(ANSWER_BYTES, "remembering another signal");
    const delivered = send();
    this.#answers.set(requestId, { delivered, at: now });
    return delivered;
  }
}
