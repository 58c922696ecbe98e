// Compares this build of the agent with another build. Both agents are fresh, and alternate in many short rounds, so
// that a change in the machine's speed affects both.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import type { VM } from "@guestwire/client";
import { builtFile } from "@guestwire/linux";
import type { Testbed } from "../testbed.ts";
import { MiB, rate } from "../timing.ts";
import type { Contender, Round, Target, Workload } from "../workload.ts";
import { linesTransfer, stdinTransfer, stdoutTransfer, type Transfer, transferThrough } from "./streams.ts";
import { roundsOfTrue } from "./true.ts";

export const AGENT_FILE = "guestwire-agent.cjs";
const [OURS, THEIRS, CONTROL] = ["this build", "the other build", "the other build, again"];
const STREAM_MIB = 256;

type Plan = (testbed: Testbed, vm: VM) => Promise<Round>;

/**
 * `otherBuild` is a `dist` folder. That build runs as two contenders, and the difference between them shows the run's
 * noise.
 */
export function workloadsAgainst(otherBuild: string): Workload[] {
  const compare = (plan: Plan, bound: Pick<Target, "atMost" | "atLeast">) => {
    const on =
      (file: string): Contender =>
      async (testbed) =>
        plan(testbed, await startBuild(testbed, file));
    const theirs = on(join(otherBuild, AGENT_FILE));
    return {
      contenders: {},
      onHost: { [OURS]: on(builtFile(AGENT_FILE)), [THEIRS]: theirs, [CONTROL]: theirs },
      targets: [OURS, CONTROL].map((of): Target => ({ of, against: THEIRS, by: "round", ...bound })),
    };
  };
  const stream = (name: string, title: string, transferOf: (testbed: Testbed) => Transfer): Workload => {
    const plan: Plan = async (testbed, vm) => {
      const transfer = transferOf(testbed);
      return () => rate(transfer.bytes, () => transferThrough(vm, transfer));
    };
    return { name: `against/${name}`, title, unit: "MiB/s", rounds: 15, ...compare(plan, { atLeast: 0.9 }) };
  };
  const bytes = (testbed: Testbed): number => testbed.scale(STREAM_MIB / 4) * 4 * MiB;
  return [
    {
      name: "against/start",
      title: "Run /bin/true, p50",
      unit: "ms",
      rounds: 45,
      ...compare(roundsOfTrue, { atMost: 1.05 }),
    },
    stream("stdout", "Random stdout", (testbed) => stdoutTransfer(testbed, bytes(testbed))),
    stream("stdin", "Random stdin", (testbed) => stdinTransfer(testbed, bytes(testbed))),
    stream("lines", "One-line writes", linesTransfer),
  ];
}

/** Starts a build's agent without `startAgent`, so as to rely on nothing that an older build may lack. */
async function startBuild(testbed: Testbed, file: string): Promise<VM> {
  const target = `unix:${testbed.path()}`;
  const agent = spawn(process.execPath, ["--", file, "--listen", target, "--workspace", testbed.dir], {
    stdio: "ignore",
  });
  const ended = once(agent, "exit");
  testbed.defer(() => {
    agent.kill();
    return ended;
  });
  return testbed.connect(target);
}
