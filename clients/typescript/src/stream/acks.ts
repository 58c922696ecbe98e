import { ProcessService } from "@guestwire/protocol";
import { hasCode } from "../error.ts";
import { after } from "../waiting.ts";
import { Retries } from "../wire/retries.ts";
import type { Seat } from "./seat.ts";

// Short of memory the window may be far smaller than the backend's limit says, so no batch waits for long.
const BATCH_MS = 4;
const MAX_BATCH_BYTES = 1024 * 1024;
// Once the stream is over, an acknowledgement only frees memory that abandonment would free later.
const LAST_ACK_LIMIT_MS = 3000;

/** Sends an owner's acknowledgements, which are cumulative, in batches. */
export class Acks {
  /** All that the client is ready to acknowledge. */
  cursor = 0;
  readonly #seat: Seat;
  readonly #batchBytes: number;
  #sent = 0;
  #stopTimer: (() => void) | undefined;
  #calling = false;
  #lastCall = Promise.resolve(true);
  #last = false;

  constructor(seat: Seat) {
    this.#seat = seat;
    this.#batchBytes = Math.min(seat.channel.limit("windowBytes") / 4, MAX_BATCH_BYTES);
  }

  advance(cursor: number): void {
    if (cursor <= this.cursor) return;
    this.cursor = cursor;
    if (this.#last || cursor - this.#sent >= this.#batchBytes) this.#flush();
    else this.#stopTimer ??= after(BATCH_MS, () => this.#flush());
  }

  /** Takes the backend's word for what it has got, and sends the rest again. */
  resend(acknowledged: number): void {
    this.#sent = acknowledged;
    this.#flush();
  }

  /** The stream is over: what it carried last may be lost, and whatever follows goes at once. */
  finish(acknowledged: number): void {
    this.#last = true;
    this.resend(acknowledged);
  }

  /** After `finish`, resolves once no call is under way: with false if the connection was lost under the last one. */
  arrived(): Promise<boolean> {
    return this.#lastCall;
  }

  #flush(): void {
    this.#stopTimer?.();
    this.#stopTimer = undefined;
    const { route, channel, caller } = this.#seat;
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

  // A failure is not reported from here: the stream meets the same one.
  async #call(): Promise<boolean> {
    const { channel, caller } = this.#seat;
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
