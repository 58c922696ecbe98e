import { ProcessService } from "@guestwire/protocol";
import { hasCode } from "../error.ts";
import { after } from "../waiting.ts";
import { Retries } from "../wire/retries.ts";
import type { HandleContext } from "./handle-context.ts";

// Acknowledgements are batched, but only for a moment. A backend that is short of memory may use a far smaller window
// than its limit says, and the program would then block until the batch left.
const BATCH_MS = 4;
const MAX_BATCH_BYTES = 1024 * 1024;
// After the stream has ended, an acknowledgement only frees memory that the backend would later free by itself. So it
// is not worth a long wait for a lost connection.
const LAST_ACK_LIMIT_MS = 3000;

/** Sends an owner's acknowledgements, which are cumulative, in batches. */
export class Acks {
  /** The client is ready to acknowledge the log up to here. */
  cursor = 0;
  readonly #context: HandleContext;
  readonly #batchBytes: number;
  #sent = 0;
  #stopTimer: (() => void) | undefined;
  #calling = false;
  #lastCall = Promise.resolve(true);
  #last = false;

  constructor(context: HandleContext) {
    this.#context = context;
    this.#batchBytes = Math.min(context.channel.limit("windowBytes") / 4, MAX_BATCH_BYTES);
  }

  advance(cursor: number): void {
    if (cursor <= this.cursor) return;
    this.cursor = cursor;
    if (this.#last || cursor - this.#sent >= this.#batchBytes) this.#flush();
    else this.#stopTimer ??= after(BATCH_MS, () => this.#flush());
  }

  /** A record has said that the backend has the acknowledgements up to `acknowledged`. Any later one is sent again. */
  resend(acknowledged: number): void {
    this.#sent = acknowledged;
    this.#flush();
  }

  /**
   * The stream is over, so the last acknowledgements on it may be lost. They are sent again, and later ones are not
   * batched.
   */
  finish(acknowledged: number): void {
    this.#last = true;
    this.resend(acknowledged);
  }

  /**
   * Call it after `finish`. Resolves once no Ack is under way: with false if the connection was lost during the last
   * one.
   */
  arrived(): Promise<boolean> {
    return this.#lastCall;
  }

  #flush(): void {
    this.#stopTimer?.();
    this.#stopTimer = undefined;
    const { route, channel, caller } = this.#context;
    if (this.cursor <= this.#sent || route === "redialling" || !caller.ownerKey) return;
    if (route === "unary") {
      if (this.#calling) return;
      this.#lastCall = this.#call();
      channel.linger(this.#lastCall);
      return;
    }
    this.#sent = this.cursor;
    route.write({ kind: { case: "ack", value: { cursor: BigInt(this.cursor) } } });
  }

  // A failure is not reported from here, because the stream fails for the same reason and reports that.
  async #call(): Promise<boolean> {
    const { channel, caller } = this.#context;
    this.#calling = true;
    try {
      while (this.cursor > this.#sent && caller.ownerKey) {
        const { cursor } = this;
        const retries = new Retries(channel, this.#last ? LAST_ACK_LIMIT_MS : undefined);
        await channel.call(ProcessService.method.ack, { ...caller, cursor: BigInt(cursor) }, { retries });
        this.#sent = Math.max(this.#sent, cursor);
      }
      return true;
    } catch (error) {
      return !hasCode(error, "UNAVAILABLE");
    } finally {
      this.#calling = false;
    }
  }
}
