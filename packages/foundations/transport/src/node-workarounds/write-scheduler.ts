/**
 * A write that takes longer than this may be blocked by its own stream's flow control, and must not delay the other
 * streams.
 */
const LONGEST_TURN_MS = 8;

type Write = (over?: () => void) => void;

/**
 * Runs one connection's large writes one at a time, with a pass of the event loop between them. Node reads nothing from
 * a connection while a write to it is pending, so back-to-back writes would keep every incoming request waiting.
 */
export class WriteScheduler {
  readonly #waiting: Write[] = [];
  #taken = false;

  /** Queues a write. The next write starts after this one calls `over`, or after LONGEST_TURN_MS. */
  take(write: Write): void {
    this.#waiting.push(write);
    if (!this.#taken) this.#next();
  }

  #next(): void {
    const write = this.#waiting.shift();
    this.#taken = write !== undefined;
    if (!write) return;
    let ended = false;
    const over = (): void => {
      if (ended) return;
      ended = true;
      clearTimeout(overdue);
      setImmediate(() => this.#next());
    };
    const overdue = setTimeout(() => {
      // Start all the queued writes at once. Otherwise the last one could wait this long for each blocked stream ahead
      // of it.
      for (const other of this.#waiting.splice(0)) other();
      over();
    }, LONGEST_TURN_MS);
    write(over);
  }
}
