/**
 * One RPC as its handler sees it. It serves the purpose of an AbortSignal, which would be too costly to create for
 * every command.
 */
export class Call {
  closed = false;
  /**
   * A handler sets this if it must know whether its answer was delivered. The transport calls it once it has proof that
   * the peer has received the whole answer, which is usually after the call has closed. Without such proof it is never
   * called.
   */
  onArrived: (() => void) | undefined;
  /**
   * A stream's handler sets this if it has already charged the budget for data that its caller may still send, such as
   * input credit. A request message with up to that much data is not charged again, and never has to wait for memory.
   */
  prepaidBytes: (() => number) | undefined;
  readonly #listeners: (() => void)[] = [];

  /**
   * Calls `listener` when the call has been answered or its caller has left, or at once if that has already happened.
   */
  onClose(listener: () => void): void {
    if (this.closed) listener();
    else this.#listeners.push(listener);
  }

  close(): void {
    this.closed = true;
    for (const listener of this.#listeners.splice(0)) listener();
  }
}
