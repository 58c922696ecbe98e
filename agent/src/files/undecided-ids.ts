/**
 * The ids of changes whose outcome is not known yet: those that an earlier serving process began and that are still
 * being recovered, and those on the batch fast path. Another call with such an id must wait for the outcome.
 */
export class UndecidedIds {
  readonly #held = new Map<string, Promise<void>>();

  has(id: string): boolean {
    return this.#held.has(id);
  }

  /** Resolves when the id is released. It may be held again by then, so check `has` in a loop. */
  released(id: string): Promise<void> | undefined {
    return this.#held.get(id);
  }

  /** Holds the ids, and returns a function that releases them. */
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
