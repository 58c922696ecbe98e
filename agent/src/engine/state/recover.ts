import { isActive } from "@guestwire/protocol";
import { markerOf } from "../record.ts";
import { removeScript } from "../start/script.ts";
import type { CgroupTracker } from "../tree/cgroup-tracker.ts";
import { stopTree } from "../tree/stop.ts";
import { findLost, LOST_TREE } from "../tree/strays.ts";
import type { StoredState } from "./load.ts";

/**
 * Clears up after an agent whose keeper died. What was active is stopped, since nobody could reach it any more, and is
 * marked as interrupted. That is over before the first call is served, so whoever learns of the interruption may take
 * the processes to be gone. The daemons of finished executions run on: this returns the names of their trees, by id.
 */
export async function recover(
  state: StoredState | undefined,
  cgroups: CgroupTracker | undefined,
  graceMs: number,
): Promise<Map<string, string>> {
  const executions = state?.executions ?? [];
  const candidates = executions
    .filter(({ live }) => live && !state?.rebooted)
    .map(({ record, startTime }) => ({
      record,
      marker: markerOf(record),
      leader:
        state?.sameBoot && record.pid !== undefined && startTime !== undefined
          ? { pid: record.pid, startTime }
          : undefined,
    }));
  const lost = [...findLost(candidates)];
  const [sparedCgroups = []] = await Promise.all([
    cgroups?.stopLeftovers(graceMs),
    ...lost
      .filter(([{ record }]) => isActive(record.status))
      .map(async ([{ record }, tree]) => Object.assign(record, await stopTree(tree, graceMs))),
  ]);
  const spared = lost.filter(([{ record }]) => !isActive(record.status));
  for (const { record, scriptPath } of executions) {
    if (scriptPath) removeScript(scriptPath);
    if (!isActive(record.status)) continue;
    Object.assign(record, {
      status: "interrupted",
      outputIncomplete: true,
      finishedAt: Date.now(),
      exit: undefined,
      exitCursor: undefined,
      usage: undefined,
    });
  }
  return new Map([...spared.map(([{ record }]): [string, string] => [record.id, LOST_TREE]), ...sparedCgroups]);
}
