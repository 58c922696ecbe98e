import type { Pingable } from "@guestwire/transport/listen";

/** Answers that finish within this time share one ping. */
const BATCH_MS = 20;
/**
 * The most answers that may await confirmation, over all connections. Further answers are never confirmed, which is
 * always safe.
 */
const MAX_AWAITED = 8192;

let awaited = 0;

/**
 * Confirms that a caller has received complete answers, for `Call.onArrived`. It pings the caller after an answer,
 * because the reply to a ping proves that the caller has read everything that was written before the ping. At most one
 * such ping is outstanding on a connection.
 */
export class ArrivalConfirmer {
  readonly #unpinged: (() => void)[] = [];
  #busy = false;

  constructor(private readonly session: Pingable) {}

  /**
   * Call this only when flow control can no longer hold back any part of the answer. The ping would overtake such a
   * part.
   */
  add(onArrived: () => void): void {
    if (awaited >= MAX_AWAITED) return;
    awaited++;
    this.#unpinged.push(onArrived);
    this.#schedule();
  }

  #schedule(): void {
    if (this.#busy || this.#unpinged.length === 0) return;
    this.#busy = true;
    setTimeout(() => this.#ping(), BATCH_MS).unref();
  }

  #ping(): void {
    const pinged = this.#unpinged.splice(0);
    const settle = (error: Error | null): void => {
      awaited -= pinged.length;
      this.#busy = false;
      this.#schedule();
      if (!error) for (const onArrived of pinged) onArrived();
    };
    if (this.session.destroyed) settle(new Error("the connection has closed"));
    else this.session.ping(settle);
  }
}
