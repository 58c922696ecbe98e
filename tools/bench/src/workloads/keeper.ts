// The keeper's own size, and how long a caller waits when the serving process is killed.
import type { VM } from "@guestwire/client";
import { signalPid } from "@guestwire/testing";
import type { Stage } from "../stage.ts";
import { millisecondsOf } from "../timing.ts";
import type { Contender, Workload } from "../workload.ts";
import { peakMiB } from "./memory.ts";
import { runTrue } from "./true.ts";

const LOADS = { idle: 0, "100 commands running": 100, "1,000 commands running": 1000 };

/** One contender for each load. */
function underLoads(contender: (commands: number) => Contender, atMost: number): Pick<Workload, "onHost" | "targets"> {
  return {
    onHost: Object.fromEntries(Object.entries(LOADS).map(([name, commands]) => [name, contender(commands)])),
    targets: Object.keys(LOADS).map((of) => ({ of, atMost })),
  };
}

/** Each has its three pipes open. They belong to another connection than the one that is timed. */
async function keepRunning(stage: Stage, { target }: VM, commands: number): Promise<void> {
  const starter = await stage.connect(target);
  const start = (): Promise<unknown> => starter.spawn({ command: "cat", abandonAfterMs: Infinity });
  await Promise.all(Array.from({ length: stage.scale(commands) }, start));
  await starter.close();
}

const keeperMemory: Workload = {
  name: "keeper/memory",
  title: "Peak resident memory of the keeper",
  unit: "MiB",
  rounds: 1,
  contenders: {},
  ...underLoads(
    (commands) => async (stage) => {
      const { vm } = await stage.agent();
      await keepRunning(stage, vm, commands);
      const keeperPid = Number(Buffer.from((await vm.execShell("echo $PPID", { login: false })).stdout));
      return () => peakMiB(stage, keeperPid);
    },
    2,
  ),
};

const afterAKill: Workload = {
  name: "keeper/kill",
  title: "From SIGKILL of the serving process to the end of the next command",
  unit: "ms",
  contenders: {},
  ...underLoads(
    (commands) => async (stage) => {
      const { vm } = await stage.agent();
      await keepRunning(stage, vm, commands);
      return async () => {
        const before = (await vm.stats()).agent;
        const ms = await millisecondsOf(() => {
          signalPid(before.pid, "SIGKILL");
          return runTrue(vm);
        });
        const after = (await vm.stats()).agent;
        if (after.restarts !== before.restarts + 1 || after.running !== before.running) {
          throw new Error(`the agent went from ${JSON.stringify(before)} to ${JSON.stringify(after)}`);
        }
        return ms;
      };
    },
    1000,
  ),
};

export const keeperWorkloads = [keeperMemory, afterAKill];
