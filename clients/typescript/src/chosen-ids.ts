import type { BackendInfo } from "./api/records.ts";

const MAX_REMEMBERED = 4096;

/**
 * The instance under which this client first sent each of its latest chosen ids. A later start under one of them names
 * that instance, so a guest that has gone back to a snapshot refuses it where it would otherwise run it again.
 */
export class ChosenIds {
  readonly #instances = new Map<string, string>();
  #firstInstanceId = "";

  /** Undefined for an id that is new, as all are once the backend has started afresh. */
  instanceOf(id: string, { firstInstanceId }: BackendInfo): string | undefined {
    if (firstInstanceId !== this.#firstInstanceId || firstInstanceId === "") this.#instances.clear();
    this.#firstInstanceId = firstInstanceId;
    return this.#instances.get(id);
  }

  remember(id: string, instanceId: string): void {
    const [oldest] = this.#instances.set(id, instanceId).keys();
    if (this.#instances.size > MAX_REMEMBERED) this.#instances.delete(oldest as string);
  }

  forget(id: string): void {
    this.#instances.delete(id);
  }
}
