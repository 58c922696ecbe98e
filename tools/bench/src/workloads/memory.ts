import { once } from "node:events";
import type { VM } from "@guestwire/client";
import { watchMemory } from "@guestwire/testing";
import { startProgram } from "../programs.ts";
import type { Stage } from "../stage.ts";
import { MiB } from "../timing.ts";
import type { Contender, Workload } from "../workload.ts";
import { hugeFileBothWays } from "./files.ts";
import { linesTransfer, stdinTransfer, stdoutTransfer, type Transfer, transferThrough } from "./streams.ts";

const EMPTY = "empty Node";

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

export const memory: Workload = {
  name: "memory",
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

export async function peakMiB(stage: Stage, pid: number): Promise<number> {
  return Number(/^VmHWM:\s*(\d+) kB/m.exec(await stage.run(["cat", `/proc/${pid}/status`]))?.[1]) / 1024;
}
