import { spawn } from "node:child_process";
import { once } from "node:events";
import { builtFile } from "@guestwire/linux";
import { timeFromC } from "../floor.ts";
import { client, type Stage } from "../stage.ts";
import { millisecondsOf, percentile } from "../timing.ts";
import type { Workload } from "../workload.ts";

const STARTS = 5;
const EMPTY = "node -e 0";

export const startUp: Workload = {
  name: "start-up",
  title: "Start of a process",
  unit: "ms",
  charted: true,
  contenders: {},
  onHost: {
    "guestwire-agent, to Info": async (stage) => async () => {
      const times: number[] = [];
      while (times.length < stage.scale(STARTS)) times.push(await startToAnswer(stage));
      return percentile(times, 50);
    },
    "guestwire exec": async (stage) => {
      const args = ["--", builtFile("guestwire.cjs"), "exec", "--target", stage.vm.target, "--", "/bin/true"];
      return () => timeFromC(stage, stage.scale(STARTS), [process.execPath, ...args]);
    },
    [EMPTY]: async (stage) => () => timeFromC(stage, stage.scale(STARTS), [process.execPath, "-e", "0"]),
  },
  targets: [
    { of: "guestwire-agent, to Info", against: EMPTY, atMost: 3 },
    { of: "guestwire exec", against: EMPTY, atMost: 3 },
  ],
};

/** The clock starts when `spawn` returns, which is once the benchmark's own fork is over. */
async function startToAnswer(stage: Stage): Promise<number> {
  const target = `unix:${stage.path()}`;
  const args = ["--", builtFile("guestwire-agent.cjs"), "--listen", target, "--workspace", stage.dir];
  const agent = spawn(process.execPath, args, { stdio: ["ignore", "ignore", "pipe"] });
  const ended = once(agent, "exit");
  try {
    return await millisecondsOf(async () => {
      // Its first line says that it is ready, or why it never will be.
      await Promise.race([once(agent.stderr, "data"), ended]);
      const vm = await client.connect(target, { waitMs: 0 });
      stage.defer(() => vm.close());
    });
  } finally {
    agent.kill();
    await ended;
  }
}
