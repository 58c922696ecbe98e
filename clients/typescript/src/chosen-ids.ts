import type { BackendInfo } from "./api/records.ts";

const MAX_REMEMBERED = 4096;

/**
 * Remembers, for each of the latest ids that the application chose, the instance id under which it was first sent. A
 * later start under the same id names that instance. A guest that was restored from a snapshot, and has forgotten the
 * first run, then refuses the start and does not run it again.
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

/**
 * The key includes `first_instance_id`, because an id is new again once the backend has started afresh. There is no key
 * if the backend does not report that.
 */
export function keyOf(chosenId: string | undefined, { firstInstanceId }: BackendInfo): string | undefined {
  return chosenId === undefined || firstInstanceId === "" ? undefined : `${firstInstanceId}/${chosenId}`;
}
