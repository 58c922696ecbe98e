import { timestampNow } from "@bufbuild/protobuf/wkt";
import { SystemService } from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import { diskStats } from "../../stats/disks.ts";
import { kernelStats, privateResidentBytes } from "../../stats/kernel.ts";
import { type Route, unary } from "../route.ts";

export function statsRoute(agent: Agent, connections: () => number): Route {
  const { engine, files } = agent;
  return unary(SystemService.method.stats, async () => ({
    disks: await diskStats(engine.defaults.workspace),
    time: timestampNow(),
    ...kernelStats(),
    agent: {
      uptimeMs: BigInt(Math.round(performance.now())),
      residentBytes: privateResidentBytes() + BigInt(engine.memory.residentBytes),
      budgetUsedBytes: BigInt(engine.budget.used),
      ...engine.counts,
      connections: connections(),
      uploads: files.uploads.size,
      tunnels: agent.listeners.quota.open,
      pid: process.pid,
      restarts: agent.keeper.restarts,
    },
  }));
}
