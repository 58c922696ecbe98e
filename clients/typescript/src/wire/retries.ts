import { hasCode, VMError } from "../error.ts";
import { sleep } from "../waiting.ts";
import type { Attempt } from "./attempt.ts";
import type { Channel } from "./channel.ts";
import { Overdue } from "./errors.ts";
import { backoffMs, isTransient } from "./recovery.ts";

// A call that held this long had a working connection, as behind a proxy that cuts long calls.
const HELD_MS = 1000;
const MAX_OVERDUE = 3;
// After this many answers were cut short, a long attempt no longer restarts the time limit. On a slow link, an answer
// that is too large to get through would otherwise be asked for again for ever.
const MAX_CUT_ANSWERS = 8;

/** Decides whether one call is made again, and waits until it can be. */
export class Retries {
  /** A failed attempt may have been carried out. */
  inDoubt = false;
  /** How many attempts at a unary call have failed after the answer had begun to arrive. */
  cutAnswers = 0;
  limitMs: number;
  /** Runs before a call that is in doubt is sent again, until one is answered. It may refuse by throwing. */
  beforeRepeat: ((signal: AbortSignal | undefined) => Promise<void>) | undefined;
  readonly #channel: Channel;
  #attempt: Attempt | undefined;
  #begunAt = 0;
  #failingSince: number | undefined;
  #failures = 0;
  #overdue = 0;

  constructor(channel: Channel, limitMs = channel.reconnectMs) {
    this.#channel = channel;
    this.limitMs = Math.min(limitMs, channel.reconnectMs);
  }

  /** Nothing of the call has left the client. */
  get unsent(): boolean {
    return !this.inDoubt && !this.#attempt?.watch.sent;
  }

  begin(attempt: Attempt): void {
    this.#attempt = attempt;
    this.#begunAt = performance.now();
  }

  /** Whatever fails from here on must not say that the call was not carried out. */
  answered(): void {
    this.inDoubt = true;
    this.beforeRepeat = undefined;
    // Its request may be large, and this object may be kept for long.
    this.#attempt = undefined;
  }

  /** The call got somewhere, so the reconnect limit counts afresh. */
  progress(): void {
    this.#failingSince = undefined;
    this.#failures = this.#overdue = 0;
  }

  /** Resolves when the call should be made again. `repeatable` is false for one that must not arrive twice. */
  async after(error: unknown, attempt: Attempt, repeatable = true): Promise<void> {
    const channel = this.#channel;
    const { sent } = attempt.watch;
    this.#attempt = undefined;
    const refused = error instanceof VMError && error.detail.started === "no";
    if (sent && !refused && hasCode(error, "UNAVAILABLE", "PROTOCOL_ERROR", "INTERNAL", "ABORTED")) this.inDoubt = true;
    if (!hasCode(error, "UNAVAILABLE")) throw error;
    if (!isTransient(error) || (this.inDoubt && !(repeatable && channel.has("resume")))) throw this.#gone(error, "");
    if (error instanceof Overdue && ++this.#overdue >= MAX_OVERDUE) throw this.#gone(error, "");

    const now = performance.now();
    if (attempt.answerBegan) this.cutAnswers++;
    if (sent && now - this.#begunAt >= HELD_MS && this.cutAnswers <= MAX_CUT_ANSWERS) {
      this.#failingSince = undefined;
      this.#failures = 0;
    }
    this.#failingSince ??= now;
    const delayMs = backoffMs(++this.#failures);
    const leftMs = this.#failingSince + this.limitMs - now - delayMs;
    const late = this.#describeLimit();
    if (leftMs <= 0) throw this.#gone(error, late);
    if (delayMs > 0) await sleep(delayMs, attempt.signal);
    const failure = await channel.recover(leftMs, attempt.signal, error);
    if (failure) throw this.#gone(failure, late);
    if (this.inDoubt) await this.beforeRepeat?.(attempt.signal);
  }

  #describeLimit(): string {
    if (this.#failures > 1) return ` ${this.#failures} times, and the call made no progress within ${this.limitMs} ms`;
    return this.limitMs > 0 ? `, and it was not back within ${this.limitMs} ms` : "";
  }

  #gone(cause: VMError, late: string): VMError {
    const message = `lost the connection to ${this.#channel.target}${late}: ${cause.message}`;
    return new VMError("UNAVAILABLE", message, {}, { cause });
  }
}
