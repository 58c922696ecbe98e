import type { Pingable } from "@guestwire/transport/listen";

/** Answers that end within this time share one ping. */
const BATCH_MS = 20;
/** Over all connections. An answer past this number gets no proof, which is always safe. */
const MAX_AWAITED = 8192;

let awaited = 0;

/**
 * Proves that a caller has received whole answers, for `Call.onArrived`: the answer to a ping shows that all that was
 * written before it has been read. At most one such ping is outstanding on a connection.
 */
export class ArrivalProofs {
  readonly #unasked: (() => void)[] = [];
  #busy = false;

  constructor(private readonly session: Pingable) {}

  /** Call this once flow control can no longer hold back any of the answer, since a ping would overtake that part. */
  add(onArrived: () => void): void {
    if (awaited >= MAX_AWAITED) return;
    awaited++;
    this.#unasked.push(onArrived);
    this.#schedule();
  }

  #schedule(): void {
    if (this.#busy || this.#unasked.length === 0) return;
    this.#busy = true;
    setTimeout(() => this.#ping(), BATCH_MS).unref();
  }

  #ping(): void {
    const asked = this.#unasked.splice(0);
    const settle = (error: Error | null): void => {
      awaited -= asked.length;
      this.#busy = false;
      this.#schedule();
      if (!error) for (const onArrived of asked) onArrived();
    };
    if (this.session.destroyed) settle(new Error("the connection has closed"));
    else this.session.ping(settle);
  }
}
