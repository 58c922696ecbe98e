import { readFileSync } from "node:fs";
import { type ProcessStat, ProcessTable, readMarker } from "../tree/proc.ts";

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
  // An agent adopts its orphans, so whatever a living one has started is below it. Its ids are its own.
  const parents = new Set(all.map(({ parent }) => parent));
  const owned = new Set(table.family([process.pid, ...[...parents].filter(isAgent)]));
  const ownStartTime = table.byPid.get(process.pid)?.startTime ?? Infinity;
  const isEarlier = (stat: ProcessStat): boolean => !owned.has(stat) && stat.startTime <= ownStartTime;
  const found = new Map<string, number>();
  for (const { pid } of all.filter(isEarlier)) {
    const id = /\/([\w.-]{1,128})$/.exec(readMarker(pid) ?? "")?.[1];
    // A part of the environment's text would keep all of it in memory.
    if (id !== undefined && !found.has(id)) found.set(Buffer.from(id).toString(), pid);
  }
  return found;
}

/** PID 1 may name the agent among its arguments too, and it is where the orphans of a dead agent go. */
function isAgent(pid: number): boolean {
  try {
    return pid !== 1 && /guestwire-agent(\.cjs)?\0/.test(readFileSync(`/proc/${pid}/cmdline`, "latin1"));
  } catch {
    return false;
  }
}
