// A name is only a field of a record, and belongs to whichever execution with that name is active. So there is no table
// of names to store.
import { Fault, quote } from "../fault.ts";
import type { Execution } from "./execution.ts";
import type { Registry } from "./registry.ts";

export function checkNameIsFree(registry: Registry, name: string): void {
  for (const { record, active } of registry.executions()) {
    if (!active || record.name !== name) continue;
    const message = `the name ${quote(name)} belongs to the execution ${record.id}, which is ${record.status}: cancel that first, or choose another name`;
    throw new Fault("ALREADY_EXISTS", message, { field: "name", started: "no" });
  }
}

/** Among the executions whose id or name is `text`, the active one, or else the newest. */
export function findByIdOrName(registry: Registry, text: string): Execution | undefined {
  const byId = registry.get(text);
  if (byId?.active) return byId;
  const meant = [...registry.executions()].filter((each) => each === byId || each.record.name === text);
  return meant.find(({ active }) => active) ?? meant.at(-1);
}
