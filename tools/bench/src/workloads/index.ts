import type { Workload } from "../workload.ts";
import { execWorkloads } from "./exec.ts";
import { memory } from "./memory.ts";
import { pythonWorkloads } from "./python.ts";
import { startUp } from "./start-up.ts";
import { streamWorkloads } from "./streams.ts";
import { terminalEcho } from "./terminal.ts";
import { execTrue } from "./true.ts";

export const workloads: Workload[] = [
  execTrue,
  ...execWorkloads,
  ...streamWorkloads,
  terminalEcho,
  memory,
  startUp,
  ...pythonWorkloads,
];
