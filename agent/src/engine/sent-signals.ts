import { monotonicMs } from "../clock.ts";
import { Fault } from "../fault.ts";
import { keeper } from "../keeper/keeper.ts";
import type { Budget } from "../memory/budget.ts";
import type { SharedValues } from "../memory/values.ts";
import { KEYS, type SavedSignal } from "./saved-execution.ts";

/** This many answers are kept without asking the budget, so that a program can be signalled when memory is short. */
const ALWAYS_KEPT = 64;
/** The memory of one answer with a request id of the greatest length. */
const ANSWER_BYTES = 384;

/** The answers to one execution's Signal calls, so that a retry sends no second signal. */
export class SentSignals {
  /** Oldest first. */
  readonly #answers = new Map<string, SavedSignal>();

  constructor(
    private readonly budget: Budget,
    private readonly values: SharedValues,
    private readonly slotIndex: number,
    private readonly memoryMs: number,
  ) {}

  /** The memory that the answers take. The registry adds it to the record's charge. */
  get bytes(): number {
    return this.#answers.size * ANSWER_BYTES;
  }

  /**
   * Restores the answers. If a signal was being sent when the previous serving process died, the keeper's count of
   * signal requests shows whether the request reached the keeper. If it did not, the entry is dropped, so that a retry
   * sends it.
   */
  takeOver(saved: SavedSignal[]): void {
    const { requests, lastWasSent } = keeper().programs.inheritedSignals;
    for (const answer of saved.sort((a, b) => a.at - b.at)) {
      const { requestId, at, requestsBefore } = answer;
      if (requestsBefore === undefined) this.#answers.set(requestId, answer);
      else if (requestsBefore === requests) this.#forget(requestId);
      else this.#save({ requestId, at, delivered: lastWasSent || undefined });
    }
  }

  /**
   * Calls `send`, unless this request has been answered before. `byKeeperAlone` says that `send` makes exactly one
   * request to the keeper.
   */
  once(requestId: string, byKeeperAlone: boolean, send: () => boolean): boolean {
    const known = this.#answers.get(requestId);
    if (known?.delivered !== undefined) return known.delivered;
    if (known) {
      const message = "the agent was restarted while it sent this signal, which may have reached only some processes";
      throw new Fault("INTERRUPTED", message, { field: "request_id" });
    }
    const at = monotonicMs();
    for (const [id, answer] of this.#answers) {
      if (this.#answers.size < ALWAYS_KEPT || at - answer.at < this.memoryMs) break;
      this.#forget(id);
    }
    if (this.#answers.size >= ALWAYS_KEPT) this.budget.admit(2 * ANSWER_BYTES, "remembering another signal");
    this.#save({ requestId, at, requestsBefore: byKeeperAlone ? keeper().programs.signalRequests : undefined });
    const delivered = send();
    this.#save({ requestId, at, delivered });
    return delivered;
  }

  discard(): void {
    for (const requestId of this.#answers.keys()) this.#forget(requestId);
  }

  #save(answer: SavedSignal): void {
    this.#answers.set(answer.requestId, answer);
    this.values.set(KEYS.signal(this.slotIndex, answer.requestId), answer);
  }

  #forget(requestId: string): void {
    this.#answers.delete(requestId);
    this.values.delete(KEYS.signal(this.slotIndex, requestId));
  }
}
