/**
 * A small event emitter that can also be awaited. Most events carry no payload: a listener rereads the state itself.
 */
export class Changes<Payload = void> {
  readonly #listeners = new Set<(payload: Payload) => void>();

  /** Adds a listener, and returns a function that removes it. */
  listen(listener: (payload: Payload) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  emit(payload: Payload): void {
    for (const listener of [...this.#listeners]) listener(payload);
  }

  /** Resolves at the next change, or when the signal fires. */
  next(signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      if (signal.aborted) return resolve();
      const done = (): void => {
        stop();
        signal.removeEventListener("abort", done);
        resolve();
      };
      const stop = this.listen(done);
      signal.addEventListener("abort", done);
    });
  }

  /** Resolves once `condition` holds, or after `limitMs`. */
  async until(condition: () => unknown, limitMs: number): Promise<void> {
    if (condition()) return;
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(), limitMs);
    while (!late.signal.aborted && !condition()) await this.next(late.signal);
    clearTimeout(timer);
  }
}
