import type { Workload } from "../workload.ts";
import { coldWorkloads } from "./cold.ts";
import { execWorkloads } from "./exec.ts";
import { fileWorkloads } from "./files.ts";
import { goWorkloads } from "./go.ts";
import { keeperWorkloads } from "./keeper.ts";
import { memoryAfterwards, peakMemory } from "./memory.ts";
import { pythonWorkloads } from "./python.ts";
import { startUp } from "./start-up.ts";
import { stockWorkloads } from "./stock.ts";
import { streamWorkloads } from "./streams.ts";
import { syncWorkloads } from "./sync.ts";
import { terminalEcho } from "./terminal.ts";
import { treeWorkloads } from "./trees.ts";
import { execTrue } from "./true.ts";
import { tunnelWorkloads } from "./tunnel.ts";

export const workloads: Workload[] = [
  execTrue,
  ...coldWorkloads,
  ...execWorkloads,
  ...streamWorkloads,
  terminalEcho,
  ...fileWorkloads,
  ...treeWorkloads,
  ...syncWorkloads,
  ...tunnelWorkloads,
  peakMemory,
  ...keeperWorkloads,
  startUp,
  ...[...pythonWorkloads, ...goWorkloads, ...stockWorkloads].map(onHostOnly),
  memoryAfterwards,
];

/** An emulated guest is so much slower than any client that it would hide their differences. */
function onHostOnly(workload: Workload): Workload {
  return { ...workload, contenders: {}, onHost: workload.contenders };
}
