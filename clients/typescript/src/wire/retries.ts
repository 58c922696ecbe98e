import type { Capability } from "@guestwire/protocol";
import { hasCode, VMError } from "../error.ts";
import { sleep } from "../waiting.ts";
import type { Attempt } from "./attempt.ts";
import { Overdue } from "./errors.ts";
import { backoffMs, isTransient } from "./recovery.ts";

// An attempt that lasted this long had a working connection, as behind a proxy that cuts long calls. Its failure starts
// the time limit again.
const HELD_MS = 1000;
// The call fails once this many attempts have gone unanswered on a connection that seems alive.
const MAX_OVERDUE = 3;
// After this many answers were cut short, a long attempt no longer restarts the time limit. On a slow link, an answer
// that is too large to get through would otherwise be asked for again for ever.
const MAX_CUT_ANSWERS = 8;

/** What `Retries` uses of a `Channel`. */
interface RetryContext {
  readonly target: string;
  readonly reconnectMs: number;
  has(capability: Capability): boolean;
  recover(limitMs: number, signal: AbortSignal | undefined, cause: VMError): Promise<VMError | undefined>;
}

/**
 * Decides whether one call is sent again after a failure, and waits until the backend is back.
 *
 * Only UNAVAILABLE is retried. A call is "in doubt" once an attempt has left the client and may have been carried out.
 * Such a call is repeated only if the schema says that this is safe, and the backend declares `resume`. The time limit
 * counts from the first failure, and starts again whenever the call makes progress.
 *
 * There is one exception. If the backend has no memory for the repeat of a call that is in doubt, the repeat is retried
 * too. Giving up would lose the result or the stream of a program that may well be running.
 */
export class Retries {
  /** An attempt may have been carried out. */
  inDoubt = false;
  /** How many attempts at a unary call have failed after the answer had begun to arrive. */
  cutAnswers = 0;
  limitMs: number;
  /**
   * Runs before each repeat of a call that is in doubt, until an attempt is answered. It forbids the repeat by
   * throwing.
   */
  beforeRepeat: ((signal: AbortSignal | undefined) => Promise<void>) | undefined;
  readonly #channel: RetryContext;
  #attempt: Attempt | undefined;
  #begunAt = 0;
  #failingSince: number | undefined;
  #failures = 0;
  #overdue = 0;

  constructor(channel: RetryContext, limitMs = channel.reconnectMs) {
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

  /** The backend has answered. From here on, no error may say that the call was not carried out. */
  answered(): void {
    this.inDoubt = true;
    this.beforeRepeat = undefined;
    // The attempt is dropped, because its request may be large and this object may live long.
    this.#attempt = undefined;
  }

  /** The call has made progress, so the time limit starts again at the next failure. */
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
    if (this.inDoubt && repeatable && channel.has("resume") && lacksMemory(error))
      return this.#waitForMemory(error, attempt);
    if (!hasCode(error, "UNAVAILABLE")) throw error;
    if (!isTransient(error) || (this.inDoubt && !(repeatable && channel.has("resume"))))
      throw this.#unavailable(error, "");
    if (error instanceof Overdue && ++this.#overdue >= MAX_OVERDUE) throw this.#unavailable(error, "");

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
    if (leftMs <= 0) throw this.#unavailable(error, late);
    if (delayMs > 0) await sleep(delayMs, attempt.signal);
    const failure = await channel.recover(leftMs, attempt.signal, error);
    if (failure) throw this.#unavailable(failure, late);
    if (this.inDoubt) await this.beforeRepeat?.(attempt.signal);
  }

  async #waitForMemory(refusal: unknown, { signal }: Attempt): Promise<void> {
    const now = performance.now();
    this.#failingSince ??= now;
    const delayMs = backoffMs(++this.#failures);
    if (now + delayMs >= this.#failingSince + this.limitMs) throw refusal;
    await sleep(delayMs, signal);
    await this.beforeRepeat?.(signal);
  }

  #describeLimit(): string {
    if (this.#failures > 1) return ` ${this.#failures} times, and the call made no progress within ${this.limitMs} ms`;
    return this.limitMs > 0 ? `, and it was not back within ${this.limitMs} ms` : "";
  }

  #unavailable(cause: VMError, late: string): VMError {
    const message = `lost the connection to ${this.#channel.target}${late}: ${cause.message}`;
    return new VMError("UNAVAILABLE", message, {}, { cause });
  }
}

/** Whether the backend refused the call itself for lack of memory, without saying what became of any program. */
function lacksMemory(error: unknown): boolean {
  return hasCode(error, "QUOTA_EXCEEDED") && error.detail.limit === "memory_budget_bytes" && !error.detail.started;
}
