import { isActive } from "@guestwire/protocol";
import { markerOf } from "../record.ts";
import { removeScript } from "../start/script.ts";
import type { CgroupTracker } from "../tree/cgroup-tracker.ts";
import { findLost, LOST_TREE } from "../tree/lost.ts";
import { stopTree } from "../tree/stop.ts";
import type { StoredState } from "./load.ts";

/**
 * Cleans up after an agent whose keeper died. Its active executions are stopped, because their pipes are lost, and are
 * marked as interrupted. This finishes before the first call is served, so a caller that learns of the interruption can
 * rely on the processes being gone. The daemons of finished executions keep running, and this returns the names of
 * their trees by execution id.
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
