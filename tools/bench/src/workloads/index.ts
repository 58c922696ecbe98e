import type { Workload } from "../workload.ts";
import { execWorkloads } from "./exec.ts";
import { fileWorkloads } from "./files.ts";
import { goWorkloads } from "./go.ts";
import { keeperWorkloads } from "./keeper.ts";
import { memory } from "./memory.ts";
import { pythonWorkloads } from "./python.ts";
import { startUp } from "./start-up.ts";
import { streamWorkloads } from "./streams.ts";
import { terminalEcho } from "./terminal.ts";
import { execTrue } from "./true.ts";
import { tunnelWorkloads } from "./tunnel.ts";

export const workloads: Workload[] = [
  execTrue,
  ...execWorkloads,
  ...streamWorkloads,
  terminalEcho,
  ...fileWorkloads,
  ...tunnelWorkloads,
  memory,
  ...keeperWorkloads,
  startUp,
  ...[...pythonWorkloads, ...goWorkloads].map(onHostOnly),
];

/** An emulated guest is so much slower than any client that it would hide their differences. */
function onHostOnly(workload: Workload): Workload {
  return { ...workload, contenders: {}, onHost: workload.contenders };
}
