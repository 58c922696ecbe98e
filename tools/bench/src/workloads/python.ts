// Both APIs of the Python client, against the TypeScript client and OpenSSH.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { roundsOf } from "../programs.ts";
import type { Testbed } from "../testbed.ts";
import type { Contender, Target, Workload } from "../workload.ts";
import { execArguments, streamArguments, streamInOpenSsh, streamInTypeScript } from "./other-clients.ts";
import { roundsOfTrue } from "./true.ts";

const PROJECT = fileURLToPath(new URL("../../../../clients/python", import.meta.url));
const APIS = ["blocking", "asyncio"];

export const pythonWorkloads: Workload[] = [
  {
    name: "python/exec",
    title: "Run /bin/true from Python, p50",
    unit: "ms",
    contenders: {
      TypeScript: (testbed) => roundsOfTrue(testbed, testbed.vm),
      ...contenders(execArguments),
    },
    targets: targets({ against: "TypeScript", atMost: 2 }),
  },
  {
    name: "python/stdout",
    title: "Stream stdout to Python",
    unit: "MiB/s",
    rounds: 3,
    contenders: {
      TypeScript: streamInTypeScript,
      OpenSSH: streamInOpenSsh,
      ...contenders(streamArguments),
    },
    targets: [...targets({ against: "OpenSSH", atLeast: 1 }), ...targets({ against: "TypeScript", atLeast: 0.33 })],
  },
];

function contenders(workload: (testbed: Testbed) => Promise<string[]>): Record<string, Contender> {
  const contender =
    (api: string): Contender =>
    async (testbed) => {
      await promisify(execFile)(join(PROJECT, "scripts/set-up.sh"));
      const args = [join(PROJECT, "scripts/bench.py"), testbed.vm.target, api, ...(await workload(testbed))];
      return roundsOf(testbed, [join(PROJECT, ".venv/bin/python"), ...args]);
    };
  return Object.fromEntries(APIS.map((api) => [`Python, ${api}`, contender(api)]));
}

function targets(bound: Omit<Target, "of">): Target[] {
  return APIS.map((api) => ({ of: `Python, ${api}`, ...bound }));
}
