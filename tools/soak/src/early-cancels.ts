// If a Cancel reaches the agent before its start does, the agent keeps the id until the guest reboots, so that the start
// can never run. Such ids rightly stay in the memory budget, and must be counted for the last census to be exact.
//
// They are counted when all jobs are over, because a job cannot always tell when its Cancel has arrived. The gateway,
// for example, answers a request to cancel a refused start before it has passed that request on.
import type { VM } from "@guestwire/client";
import { hasCode } from "./agent-errors.ts";

/** What the agent charges to its budget for one remembered id, in memory and in the state directory. */
const USED_ID_BYTES = 80;

export class EarlyCancels {
  /** How much of the budget the counted ids take. */
  budgetBytes = 0;
  readonly #candidates: string[] = [];

  /** Notes an id whose Cancel may have come first. */
  consider(id: string): void {
    this.#candidates.push(id);
  }

  async count(vm: VM): Promise<void> {
    for (const id of this.#candidates.splice(0)) if (await wasCancelledFirst(vm, id)) this.budgetBytes += USED_ID_BYTES;
  }
}

async function wasCancelledFirst(vm: VM, id: string): Promise<boolean> {
  try {
    return (await vm.executions.get(id)).command === "";
  } catch (error) {
    if (hasCode(error, "NOT_FOUND")) return false;
    if (!hasCode(error, "EXPIRED")) throw error;
  }
  // The record is gone. Another start under the id is ABORTED if a Cancel came first. Otherwise it is ALREADY_EXISTS,
  // or runs if the agent has forgotten the id just now.
  try {
    await vm.exec({ id, generatedId: true, command: "true" });
    return false;
  } catch (error) {
    if (!hasCode(error, "ABORTED") && !hasCode(error, "ALREADY_EXISTS")) throw error;
    return error.code === "ABORTED";
  }
}
