import type { BackendInfo } from "./api/records.ts";

const MAX_REMEMBERED = 4096;

/**
 * The instance under which this client first sent each of its latest chosen ids. A later start under one of them names
 * that instance, so a guest that has gone back to a snapshot refuses it where it would otherwise run it again.
 */
export class ChosenIds {
  readonly #instances = new Map<string, string>();

  get(key: string): string | undefined {
    return this.#instances.get(key);
  }

  remember(key: string, instanceId: string): void {
    const [oldest] = this.#instances.set(key, instanceId).keys();
    if (this.#instances.size > MAX_REMEMBERED) this.#instances.delete(oldest as string);
  }

  forget(key: string): void {
    this.#instances.delete(key);
  }
}

/** An id is new again once the backend has started afresh. There is no key if the backend does not say when that is. */
export function keyOf(chosenId: string | undefined, { firstInstanceId }: BackendInfo): string | undefined {
  return chosenId === undefined || firstInstanceId === "" ? undefined : `${firstInstanceId}/${chosenId}`;
}
