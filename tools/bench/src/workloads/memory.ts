import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import type { VM } from "@guestwire/client";
import { watchMemory } from "@guestwire/testing";
import { startProgram } from "../programs.ts";
import type { Stage } from "../stage.ts";
import { MiB } from "../timing.ts";
import type { Contender, Round, Workload } from "../workload.ts";
import { hugeFileBothWays } from "./files.ts";
import { linesTransfer, stdinTransfer, stdoutTransfer, type Transfer, transferThrough } from "./streams.ts";

const EMPTY = "empty Node";
const REST_MS = 30_000;

/** Each round has a fresh agent, since a peak never falls. The figure includes its shared memory. */
async function agentPeakMiB(stage: Stage, work: (vm: VM) => unknown): Promise<number> {
  const { vm, pid } = await stage.agent();
  const watch = watchMemory(pid);
  try {
    await work(vm);
    return watch.peak() / MiB;
  } finally {
    watch.stop();
  }
}

const agentAfter =
  (plan?: (stage: Stage) => Transfer): Contender =>
  async (stage) => {
    const transfer = plan?.(stage);
    return () => agentPeakMiB(stage, (vm) => transfer && transferThrough(vm, transfer));
  };

export const peakMemory: Workload = {
  name: "memory/peak",
  title: "Peak resident memory",
  unit: "MiB",
  rounds: 1,
  contenders: {},
  onHost: {
    [EMPTY]: async (stage) => async () => {
      const wait = 'fs.writeSync(1, "ready"); setInterval(() => {}, 1e9)';
      const { child } = startProgram(stage, [process.execPath, "-e", wait]);
      await once(child.stdout, "data");
      return peakMiB(stage, child.pid as number);
    },
    "agent, idle": agentAfter(),
    "agent, stream/stdout": agentAfter(stdoutTransfer),
    "agent, stream/stdin": agentAfter(stdinTransfer),
    "agent, stream/lines": agentAfter(linesTransfer),
    "agent, a 2 GiB file both ways": async (stage) => () => agentPeakMiB(stage, (vm) => hugeFileBothWays(stage, vm)),
  },
  targets: [
    { of: "agent, idle", against: EMPTY, by: "difference", atMost: 20 },
    { of: "agent, stream/stdout", against: EMPTY, by: "difference", atMost: 60 },
    { of: "agent, stream/stdin", against: EMPTY, by: "difference", atMost: 60 },
    { of: "agent, stream/lines", against: EMPTY, by: "difference", atMost: 60 },
    { of: "agent, a 2 GiB file both ways", against: EMPTY, by: "difference", atMost: 60 },
  ],
};

/** It comes last in a run, and is about the agent that the workloads before it have shared. */
export const memoryAfterwards: Workload = {
  name: "memory/afterwards",
  title: (stage) => `Resident memory, ${Math.round(stage.scale(REST_MS) / 1000)} s after all of the above`,
  unit: "MiB",
  rounds: 1,
  contenders: {},
  onHost: {
    "fresh agent": async (stage) => always(residentMiB((await stage.agent()).pid)),
    "agent, records released": async (stage) => {
      const { executions } = stage.vm;
      for (const { id } of await executions.list()) await executions.release(id);
      const { pid } = (await stage.vm.stats()).agent;
      await setTimeout(stage.scale(REST_MS));
      return always(residentMiB(pid));
    },
  },
  targets: [{ of: "agent, records released", against: "fresh agent", by: "difference", atMost: 20 }],
};

function always(figure: number): Round {
  return async () => figure;
}

function residentMiB(pid: number): number {
  const watch = watchMemory(pid);
  watch.stop();
  return watch.now() / MiB;
}

export async function peakMiB(stage: Stage, pid: number): Promise<number> {
  return Number(/^VmHWM:\s*(\d+) kB/m.exec(await stage.run(["cat", `/proc/${pid}/status`]))?.[1]) / 1024;
}
