import { KEEPER_NAME } from "../../keeper/become.ts";
import { keeper } from "../../keeper/keeper.ts";
import { type ProcessStat, ProcessTable } from "../../os/proc.ts";
import { readMarker } from "../tree/marker.ts";

/** The kernel keeps 15 letters of a name. */
const KEEPER_PROCESS_NAME = KEEPER_NAME.slice(0, 15);

let pidById: Map<string, number> | undefined;

/**
 * A process that an earlier agent started under this id, and that outlived it. An agent with no state directory has no
 * other way to learn of one. No more of them can appear, so /proc is read only at the first question.
 */
export function findEarlierRun(id: string): number | undefined {
  pidById ??= findAll();
  return pidById.get(id);
}

function findAll(): Map<string, number> {
  const table = ProcessTable.read();
  const all = [...table.byPid.values()];
  // A keeper adopts its orphans, so whatever a living agent has started is below one. Its ids are its own.
  const owned = new Set(table.family(all.filter(({ name }) => name === KEEPER_PROCESS_NAME).map(({ pid }) => pid)));
  const ownStartTime = table.byPid.get(keeper().pid)?.startTime ?? Infinity;
  const isEarlier = (stat: ProcessStat): boolean => !owned.has(stat) && stat.startTime <= ownStartTime;
  const found = new Map<string, number>();
  for (const { pid } of all.filter(isEarlier)) {
    const id = /\/([\w.-]{1,128})$/.exec(readMarker(pid) ?? "")?.[1];
    // A part of the environment's text would keep all of it in memory.
    if (id !== undefined && !found.has(id)) found.set(Buffer.from(id).toString(), pid);
  }
  return found;
}
