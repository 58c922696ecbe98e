/**
 * The ids of the changes that may or may not turn out to be made: those that an earlier serving process began, and those
 * of files that are being created together. Another call under such an id must wait until that is known.
 */
export class UndecidedIds {
  readonly #held = new Map<string, Promise<void>>();

  has(id: string): boolean {
    return this.#held.has(id);
  }

  /** By the time that this resolves, the id may be held again. */
  released(id: string): Promise<void> | undefined {
    return this.#held.get(id);
  }

  /** Returns what releases them. */
  hold(ids: string[]): () => void {
    let wake!: () => void;
    const released = new Promise<void>((resolve) => {
      wake = resolve;
    });
    for (const id of ids) if (id !== "") this.#held.set(id, released);
    return () => {
      for (const id of ids) this.#held.delete(id);
      wake();
    };
  }
}
