import { type Capability, MAX_CONFIRMED_IDS } from "@guestwire/protocol";
import { hasCode } from "../error.ts";
import { after } from "../waiting.ts";

const BATCH_MS = 50;
const BATCH_IDS = 256;
const BATCH_RESULT_BYTES = 256 * 1024;
// Past this the oldest ids are not confirmed, and the backend lets their endings go after `abandon_after_ms`.
const MAX_WAITING_IDS = 65_536;
// An open call keeps the process alive, so one that a frozen guest does not answer is given up early.
const CALL_LIMIT_MS = 2000;

/** What `Confirmations` uses of a `Channel`. */
interface ConfirmContext {
  has(capability: Capability): boolean;
  confirm(ids: string[], signal: AbortSignal): Promise<unknown>;
}

/**
 * Tells the backend which endings have arrived, so that it need not keep them for a retry. The ids are sent in batches
 * and in the background, so no command waits for a Confirm or fails with one. A batch that fails does not make the
 * client redial. It is sent again once the backend has answered some other call.
 */
export class Confirmations {
  readonly #channel: ConfirmContext;
  readonly #waiting = new Set<string>();
  #resultBytes = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #sending: Promise<void> | undefined;
  #lastFailed = false;

  constructor(channel: ConfirmContext) {
    this.#channel = channel;
  }

  /** `resultBytes` is how much output the backend keeps along with this ending. */
  add(id: string, resultBytes = 0): void {
    if (!this.#channel.has("confirm")) return;
    this.#waiting.add(id);
    if (this.#waiting.size > MAX_WAITING_IDS) this.#waiting.delete(this.#waiting.values().next().value as string);
    this.#resultBytes += resultBytes;
    if (this.#full && !this.#lastFailed) void this.#send();
    else this.sendSoon();
  }

  /** Sends the waiting ids after a short delay. The timer does not keep the process alive. */
  sendSoon(): void {
    if (this.#timer !== undefined || this.#sending || this.#waiting.size === 0) return;
    this.#timer = setTimeout(() => void this.#send(), BATCH_MS);
    // A browser's timers have no `unref`.
    this.#timer.unref?.();
  }

  /** Sends all that is waiting, and stops at the first failure. It never rejects. */
  async flush(limitMs = CALL_LIMIT_MS): Promise<void> {
    if (this.#sending) await this.#sending;
    while (this.#waiting.size > 0 || this.#sending) {
      await this.#send(limitMs);
      if (this.#lastFailed) return;
    }
  }

  get #full(): boolean {
    return this.#waiting.size >= BATCH_IDS || this.#resultBytes >= BATCH_RESULT_BYTES;
  }

  #send(limitMs = CALL_LIMIT_MS): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#sending ??= this.#sendBatch(limitMs).then(() => {
      this.#sending = undefined;
      if (this.#lastFailed) return;
      if (this.#full) void this.#send();
      else this.sendSoon();
    });
    return this.#sending;
  }

  async #sendBatch(limitMs: number): Promise<void> {
    const ids = [...this.#waiting].slice(0, MAX_CONFIRMED_IDS);
    const giveUp = new AbortController();
    const stopTimer = after(limitMs, () => giveUp.abort());
    this.#resultBytes = 0;
    try {
      await this.#channel.confirm(ids, giveUp.signal);
      this.#lastFailed = false;
    } catch (error) {
      // After any other error the batch is dropped, since a repeat would be refused in the same way.
      this.#lastFailed = hasCode(error, "UNAVAILABLE", "ABORTED", "QUOTA_EXCEEDED");
    } finally {
      stopTimer();
    }
    if (!this.#lastFailed) for (const id of ids) this.#waiting.delete(id);
  }
}
