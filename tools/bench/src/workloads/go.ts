// The Go client against the TypeScript client. It matches if it is within a tenth.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { runOnHost } from "@guestwire/image";
import { provideGo } from "@guestwire/testing/peers";
import { checkBytes } from "../bytes.ts";
import { roundsOf } from "../programs.ts";
import type { Stage } from "../stage.ts";
import { MiB, rate } from "../timing.ts";
import type { Round, Workload } from "../workload.ts";
import { blocks, transferThrough } from "./streams.ts";
import { roundsOfTrue } from "./true.ts";

const PROJECT = fileURLToPath(new URL("../../../../clients/go", import.meta.url));
const CALLS = 200;

const streamBytes = (stage: Stage): number => stage.scale(512) * MiB;

export const goWorkloads: Workload[] = [
  {
    name: "go/exec",
    title: "Run /bin/true from Go, p50",
    unit: "ms",
    contenders: {
      TypeScript: (stage) => roundsOfTrue(stage, stage.vm),
      Go: (stage) => roundsOfGo(stage, ["exec", String(stage.scale(CALLS))]),
    },
    targets: [{ of: "Go", against: "TypeScript", atMost: 1.1 }],
  },
  {
    name: "go/stdout",
    title: "Stream stdout to Go",
    unit: "MiB/s",
    rounds: 3,
    contenders: {
      TypeScript: async (stage) => () => {
        const bytes = streamBytes(stage);
        const check = (output: AsyncIterable<Uint8Array>): Promise<void> => checkBytes(output, stage.block, bytes);
        const transfer = { command: blocks(stage, bytes), bytes, input: () => [], check };
        return rate(bytes, () => transferThrough(stage.vm, transfer));
      },
      async Go(stage) {
        const block = join(stage.hostDir, "go-block");
        await writeFile(block, stage.block);
        return roundsOfGo(stage, ["stream", block, String(streamBytes(stage)), ...blocks(stage, streamBytes(stage))]);
      },
    },
    targets: [{ of: "Go", against: "TypeScript", atLeast: 0.9 }],
  },
];

async function roundsOfGo(stage: Stage, workload: string[]): Promise<Round> {
  const program = join(stage.hostDir, "go-bench");
  await runOnHost(["go", "build", "-o", program, "./internal/bench"], { cwd: PROJECT, env: await provideGo() });
  return roundsOf(stage, [program, stage.vm.target, ...workload]);
}
