import { keeper } from "../../keeper/keeper.ts";
import { listPidsOrThrow, ProcessTable } from "../../os/proc.ts";
import type { Stoppable } from "./tree.ts";

/**
 * The pids of the orphans that the keeper has adopted. /proc/PID/task/TID/children would list them, but many microVM
 * kernels lack it.
 */
export function listOrphans(): number[] {
  const { programs } = keeper();
  return programs.hasOrphans() ? programs.orphansAmong(listPidsOrThrow()) : [];
}

/**
 * Every orphan that the keeper has adopted, with its descendants, including those that could not be traced to an
 * execution.
 */
export const allOrphans: Stoppable = {
  get populated(): boolean {
    return keeper().programs.hasOrphans();
  },
  members: () => ProcessTable.read().family(listOrphans()),
};
