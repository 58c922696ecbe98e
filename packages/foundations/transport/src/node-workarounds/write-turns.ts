/** A write that takes longer may be held up by its own stream's window, and must not hold up the others. */
const LONGEST_TURN_MS = 8;

type Write = (over?: () => void) => void;

/**
 * Lets one connection's large writes go one at a time, with a pass of the event loop between them. Node reads nothing
 * from a connection while a write to it is pending, so writes that follow on without a gap keep every request waiting.
 */
export class WriteTurns {
  readonly #waiting: Write[] = [];
  #taken = false;

  /** Calls `write` when its turn comes, which lasts until it calls `over`. */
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
      // All go at once, or many stuck streams would each cost the last one a whole turn.
      for (const other of this.#waiting.splice(0)) other();
      over();
    }, LONGEST_TURN_MS);
    write(over);
  }
}
