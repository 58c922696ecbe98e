// This build of the agent beside another. Both are fresh, and take turns in many short rounds, so that drift cancels.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import type { VM } from "@guestwire/client";
import { builtFile } from "@guestwire/linux";
import type { Stage } from "../stage.ts";
import { MiB, rate } from "../timing.ts";
import type { Contender, Round, Target, Workload } from "../workload.ts";
import { linesTransfer, stdinTransfer, stdoutTransfer, type Transfer, transferThrough } from "./streams.ts";
import { roundsOfTrue } from "./true.ts";

export const AGENT_FILE = "guestwire-agent.cjs";
const [OURS, THEIRS, CONTROL] = ["this build", "the other build", "the other build, again"];
const STREAM_MIB = 256;

type Plan = (stage: Stage, vm: VM) => Promise<Round>;

/** `otherBuild` is a `dist` folder. It runs twice, and the distance between its two figures is the run's noise. */
export function workloadsAgainst(otherBuild: string): Workload[] {
  const compare = (plan: Plan, bound: Pick<Target, "atMost" | "atLeast">) => {
    const on =
      (file: string): Contender =>
      async (stage) =>
        plan(stage, await startBuild(stage, file));
    const theirs = on(join(otherBuild, AGENT_FILE));
    return {
      contenders: {},
      onHost: { [OURS]: on(builtFile(AGENT_FILE)), [THEIRS]: theirs, [CONTROL]: theirs },
      targets: [OURS, CONTROL].map((of): Target => ({ of, against: THEIRS, by: "round", ...bound })),
    };
  };
  const stream = (name: string, title: string, transferOf: (stage: Stage) => Transfer): Workload => {
    const plan: Plan = async (stage, vm) => {
      const transfer = transferOf(stage);
      return () => rate(transfer.bytes, () => transferThrough(vm, transfer));
    };
    return { name: `against/${name}`, title, unit: "MiB/s", rounds: 15, ...compare(plan, { atLeast: 0.9 }) };
  };
  const bytes = (stage: Stage): number => stage.scale(STREAM_MIB / 4) * 4 * MiB;
  return [
    {
      name: "against/start",
      title: "Run /bin/true, p50",
      unit: "ms",
      rounds: 45,
      ...compare(roundsOfTrue, { atMost: 1.05 }),
    },
    stream("stdout", "Random stdout", (stage) => stdoutTransfer(stage, bytes(stage))),
    stream("stdin", "Random stdin", (stage) => stdinTransfer(stage, bytes(stage))),
    stream("lines", "One-line writes", linesTransfer),
  ];
}

/** Relies on nothing that an older build may lack. */
async function startBuild(stage: Stage, file: string): Promise<VM> {
  const target = `unix:${stage.path()}`;
  const agent = spawn(process.execPath, ["--", file, "--listen", target, "--workspace", stage.dir], {
    stdio: "ignore",
  });
  const ended = once(agent, "exit");
  stage.defer(() => {
    agent.kill();
    return ended;
  });
  return stage.connect(target);
}
