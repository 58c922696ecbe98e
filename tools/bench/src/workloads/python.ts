// Both APIs of the Python client, against the TypeScript client.
import { execFile } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { checkBytes } from "../bytes.ts";
import { roundsOf } from "../programs.ts";
import type { Stage } from "../stage.ts";
import { MiB, rate } from "../timing.ts";
import type { Contender, Target, Workload } from "../workload.ts";
import { blocks, transferThrough } from "./streams.ts";
import { roundsOfTrue } from "./true.ts";

const PROJECT = fileURLToPath(new URL("../../../../clients/python", import.meta.url));
const APIS = ["blocking", "asyncio"];
const CALLS = 200;

const streamBytes = (stage: Stage): number => stage.scale(512) * MiB;

export const pythonWorkloads: Workload[] = [
  {
    name: "python/exec",
    title: "Run /bin/true from Python, p50",
    unit: "ms",
    contenders: {
      TypeScript: (stage) => roundsOfTrue(stage, stage.vm),
      ...contenders(async (stage) => ["exec", String(stage.scale(CALLS))]),
    },
    targets: targets({ atMost: 2 }),
  },
  {
    name: "python/stdout",
    title: "Stream stdout to Python",
    unit: "MiB/s",
    rounds: 3,
    contenders: {
      TypeScript: async (stage) => () => {
        const bytes = streamBytes(stage);
        const check = (output: AsyncIterable<Uint8Array>): Promise<void> => checkBytes(output, stage.block, bytes);
        const transfer = { command: blocks(stage, bytes), bytes, input: () => [], check };
        return rate(bytes, () => transferThrough(stage.vm, transfer));
      },
      ...contenders(async (stage) => {
        const block = join(stage.hostDir, "python-block");
        await writeFile(block, stage.block);
        return ["stream", block, String(streamBytes(stage)), ...blocks(stage, streamBytes(stage))];
      }),
    },
    targets: targets({ atLeast: 0.33 }),
  },
];

function contenders(workload: (stage: Stage) => Promise<string[]>): Record<string, Contender> {
  const contender =
    (api: string): Contender =>
    async (stage) => {
      await promisify(execFile)(join(PROJECT, "scripts/set-up.sh"));
      const args = [join(PROJECT, "scripts/bench.py"), stage.vm.target, api, ...(await workload(stage))];
      return roundsOf(stage, [join(PROJECT, ".venv/bin/python"), ...args]);
    };
  return Object.fromEntries(APIS.map((api) => [`Python, ${api}`, contender(api)]));
}

function targets(bound: Pick<Target, "atMost" | "atLeast">): Target[] {
  return APIS.map((api) => ({ of: `Python, ${api}`, against: "TypeScript", ...bound }));
}
