import { isActive } from "@guestwire/protocol";
import { removeScript } from "../start/script.ts";
import type { Cgroup } from "../tree/cgroup.ts";
import { stopTree } from "../tree/stop.ts";
import { findLost } from "../tree/strays.ts";
import type { StoredState } from "./load.ts";

/**
 * Clears up after an agent that died: stops what it left running, which nobody could reach any
 * more, and marks what was active as interrupted. It is over before the first call is served, so
 * whoever learns of the interruption may take the processes to be gone.
 */
export async function recover(
  state: StoredState | undefined,
  cgroups: readonly Cgroup[],
  graceMs: number,
): Promise<void> {
  const executions = state?.executions ?? [];
  const candidates = executions
    .filter(({ live }) => live && !state?.rebooted)
    .map(({ record, startTime }) => ({
      record,
      marker: `${record.instanceId}/${record.id}`,
      leader:
        state?.sameBoot && record.pid !== undefined && startTime !== undefined
          ? { pid: record.pid, startTime }
          : undefined,
    }));
  await Promise.all([
    ...Array.from(findLost(candidates), async ([{ record }, tree]) =>
      Object.assign(record, await stopTree(tree, graceMs)),
    ),
    ...cgroups.map(async (cgroup) => {
      await stopTree(cgroup, graceMs);
      cgroup.remove();
    }),
  ]);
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
}
