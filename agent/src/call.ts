/** The life of one call by a caller. It is lighter than an AbortSignal, which every command would pay for. */
export class Call {
  closed = false;
  /**
   * Set by a handler that must know whether its answer got through. The transport calls it once it has proof that the
   * other end of the connection has received the whole answer, which is usually after the call has closed. It is never
   * called without such proof.
   */
  onArrived: (() => void) | undefined;
  /**
   * Set by a stream's handler that has charged the budget for data that its caller may still send, such as input
   * credit. A request message with that much data is not charged a second time, and never has to wait for memory.
   */
  prepaidBytes: (() => number) | undefined;
  readonly #listeners: (() => void)[] = [];

  /** Runs when the call is over, whether it was answered or its caller left; at once if it already is. */
  onClose(listener: () => void): void {
    if (this.closed) listener();
    else this.#listeners.push(listener);
  }

  close(): void {
    this.closed = true;
    for (const listener of this.#listeners.splice(0)) listener();
  }
}
