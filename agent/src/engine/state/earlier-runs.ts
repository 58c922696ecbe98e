import { ProcessTable, readMarker } from "../tree/proc.ts";

let pidById: Map<string, number> | undefined;

/**
 * A process that an earlier agent started under this id, and that outlived it. An agent with no state directory has no
 * other way to learn of one. No more of them can appear, so /proc is read only at the first question.
 */
export function findEarlierRun(id: string): number | undefined {
  if (!pidById) {
    pidById = new Map();
    const table = ProcessTable.read();
    const ours = new Set(table.family([process.pid]));
    const ownStartTime = table.byPid.get(process.pid)?.startTime ?? Infinity;
    for (const stat of table.byPid.values()) {
      const marker = ours.has(stat) || stat.startTime > ownStartTime ? undefined : readMarker(stat.pid);
      const itsId = /\/([\w.-]{1,128})$/.exec(marker ?? "")?.[1];
      if (itsId !== undefined && !pidById.has(itsId)) pidById.set(Buffer.from(itsId).toString(), stat.pid);
    }
  }
  return pidById.get(id);
}
