// The keeper's own size, and how long a caller waits when the serving process is killed.
import type { VM } from "@guestwire/client";
import { signalPid } from "@guestwire/testing";
import type { Testbed } from "../testbed.ts";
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

/**
 * Starts commands that stay running with three open pipes each. It uses a separate connection from the one that is
 * timed.
 */
async function keepRunning(testbed: Testbed, { target }: VM, commands: number): Promise<void> {
  const starter = await testbed.connect(target);
  const start = (): Promise<unknown> => starter.spawn({ command: "cat", abandonAfterMs: Infinity });
  await Promise.all(Array.from({ length: testbed.scale(commands) }, start));
  await starter.close();
}

const keeperMemory: Workload = {
  name: "keeper/memory",
  title: "Peak resident memory of the keeper",
  unit: "MiB",
  rounds: 1,
  contenders: {},
  ...underLoads(
    (commands) => async (testbed) => {
      const { vm } = await testbed.agent();
      await keepRunning(testbed, vm, commands);
      const keeperPid = Number(Buffer.from((await vm.execShell("echo $PPID", { login: false })).stdout));
      return () => peakMiB(testbed, keeperPid);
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
    (commands) => async (testbed) => {
      const { vm } = await testbed.agent();
      await keepRunning(testbed, vm, commands);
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
