import { keeper } from "../../keeper/keeper.ts";
import { listPidsOrThrow } from "../../os/proc.ts";

/** What the keeper has adopted. /proc/PID/task/TID/children would say the same, but many microVM kernels lack it. */
export function listOrphans(): number[] {
  const { programs } = keeper();
  return programs.hasOrphans() ? programs.orphansAmong(listPidsOrThrow()) : [];
}
