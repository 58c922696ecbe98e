/** Tells listeners that something has changed. They read what it is for themselves, each at its own pace. */
export class Changes<News = void> {
  readonly #listeners = new Set<(news: News) => void>();

  /** Returns the way to stop listening. */
  listen(listener: (news: News) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  tell(news: News): void {
    for (const listener of [...this.#listeners]) listener(news);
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
