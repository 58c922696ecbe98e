import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import type { VM } from "@guestwire/client";
import { watchMemory } from "@guestwire/testing";
import { startProgram } from "../programs.ts";
import type { Testbed } from "../testbed.ts";
import { MiB } from "../timing.ts";
import type { Contender, Round, Workload } from "../workload.ts";
import { hugeFileBothWays } from "./files.ts";
import { linesTransfer, stdinTransfer, stdoutTransfer, type Transfer, transferThrough } from "./streams.ts";

const EMPTY = "empty Node";
const REST_MS = 30_000;

/** Each round has a fresh agent, since a peak never falls. The figure includes its shared memory. */
async function agentPeakMiB(testbed: Testbed, work: (vm: VM) => unknown): Promise<number> {
  const { vm, pid } = await testbed.agent();
  const watch = watchMemory(pid);
  try {
    await work(vm);
    return watch.peak() / MiB;
  } finally {
    watch.stop();
  }
}

const agentAfter =
  (plan?: (testbed: Testbed) => Transfer): Contender =>
  async (testbed) => {
    const transfer = plan?.(testbed);
    return () => agentPeakMiB(testbed, (vm) => transfer && transferThrough(vm, transfer));
  };

export const peakMemory: Workload = {
  name: "memory/peak",
  title: "Peak resident memory",
  unit: "MiB",
  rounds: 1,
  contenders: {},
  onHost: {
    [EMPTY]: async (testbed) => async () => {
      const wait = 'fs.writeSync(1, "ready"); setInterval(() => {}, 1e9)';
      const { child } = startProgram(testbed, [process.execPath, "-e", wait]);
      await once(child.stdout, "data");
      return peakMiB(testbed, child.pid as number);
    },
    "agent, idle": agentAfter(),
    "agent, stream/stdout": agentAfter(stdoutTransfer),
    "agent, stream/stdin": agentAfter(stdinTransfer),
    "agent, stream/lines": agentAfter(linesTransfer),
    "agent, a 2 GiB file both ways": async (testbed) => () =>
      agentPeakMiB(testbed, (vm) => hugeFileBothWays(testbed, vm)),
  },
  targets: [
    { of: "agent, idle", against: EMPTY, by: "difference", atMost: 20 },
    { of: "agent, stream/stdout", against: EMPTY, by: "difference", atMost: 60 },
    { of: "agent, stream/stdin", against: EMPTY, by: "difference", atMost: 60 },
    { of: "agent, stream/lines", against: EMPTY, by: "difference", atMost: 60 },
    { of: "agent, a 2 GiB file both ways", against: EMPTY, by: "difference", atMost: 60 },
  ],
};

/** Measures the agent that the other workloads have shared, so it must come last in a run. */
export const memoryAfterwards: Workload = {
  name: "memory/afterwards",
  title: (testbed) => `Resident memory, ${Math.round(testbed.scale(REST_MS) / 1000)} s after all of the above`,
  unit: "MiB",
  rounds: 1,
  contenders: {},
  onHost: {
    "fresh agent": async (testbed) => always(residentMiB((await testbed.agent()).pid)),
    "agent, records released": async (testbed) => {
      const { executions } = testbed.vm;
      for (const { id } of await executions.list()) await executions.release(id);
      const { pid } = (await testbed.vm.stats()).agent;
      await setTimeout(testbed.scale(REST_MS));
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

export async function peakMiB(testbed: Testbed, pid: number): Promise<number> {
  return Number(/^VmHWM:\s*(\d+) kB/m.exec(await testbed.run(["cat", `/proc/${pid}/status`]))?.[1]) / 1024;
}
