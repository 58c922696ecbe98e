import { KEEPER_PROCESS_NAME } from "../../keeper/become.ts";
import { keeper } from "../../keeper/keeper.ts";
import { type ProcessStat, ProcessTable } from "../../os/proc.ts";
import { readMarker } from "../tree/marker.ts";

let pidById: Map<string, number> | undefined;

/**
 * The pid of a process that an earlier agent started under this id, and that is still running. An agent with no state
 * directory has no other way to learn that the id was used. No new ones can appear, so /proc is scanned only at the
 * first call.
 */
export function findEarlierRun(id: string): number | undefined {
  pidById ??= findAll();
  return pidById.get(id);
}

function findAll(): Map<string, number> {
  const table = ProcessTable.read();
  const all = [...table.byPid.values()];
  // Every process of a living agent descends from its keeper, which adopts the orphans. Those are skipped, because each
  // agent has its own ids.
  const owned = new Set(table.family(all.filter(({ name }) => name === KEEPER_PROCESS_NAME).map(({ pid }) => pid)));
  const ownStartTime = table.byPid.get(keeper().pid)?.startTime ?? Infinity;
  const isEarlier = (stat: ProcessStat): boolean => !owned.has(stat) && stat.startTime <= ownStartTime;
  const found = new Map<string, number>();
  for (const { pid } of all.filter(isEarlier)) {
    const id = /\/([\w.-]{1,128})$/.exec(readMarker(pid) ?? "")?.[1];
    // The id is copied, because V8's slice would keep the whole environment in memory.
    if (id !== undefined && !found.has(id)) found.set(Buffer.from(id).toString(), pid);
  }
  return found;
}
