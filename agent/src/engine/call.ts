/** The life of one call by a caller. It is lighter than an AbortSignal, which every command would pay for. */
export class Call {
  closed = false;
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
