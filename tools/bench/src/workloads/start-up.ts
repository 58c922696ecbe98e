import { spawn } from "node:child_process";
import { once } from "node:events";
import { builtFile } from "@guestwire/linux";
import { timeFromC } from "../floor.ts";
import { client, type Testbed } from "../testbed.ts";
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
    "guestwire-agent, to Info": async (testbed) => async () => {
      const times: number[] = [];
      while (times.length < testbed.scale(STARTS)) times.push(await startToAnswer(testbed));
      return percentile(times, 50);
    },
    "guestwire exec": async (testbed) => {
      const args = ["--", builtFile("guestwire.cjs"), "exec", "--target", testbed.vm.target, "--", "/bin/true"];
      return () => timeFromC(testbed, testbed.scale(STARTS), [process.execPath, ...args]);
    },
    [EMPTY]: async (testbed) => () => timeFromC(testbed, testbed.scale(STARTS), [process.execPath, "-e", "0"]),
  },
  targets: [
    { of: "guestwire-agent, to Info", against: EMPTY, atMost: 3 },
    { of: "guestwire exec", against: EMPTY, atMost: 3 },
  ],
};

/** The clock starts when `spawn` returns, which is once the benchmark's own fork is over. */
async function startToAnswer(testbed: Testbed): Promise<number> {
  const target = `unix:${testbed.path()}`;
  const args = ["--", builtFile("guestwire-agent.cjs"), "--listen", target, "--workspace", testbed.dir];
  const agent = spawn(process.execPath, args, { stdio: ["ignore", "ignore", "pipe"] });
  const ended = once(agent, "exit");
  try {
    return await millisecondsOf(async () => {
      // The agent's first log line says that it is ready, or why it failed.
      await Promise.race([once(agent.stderr, "data"), ended]);
      const vm = await client.connect(target, { waitMs: 0 });
      testbed.defer(() => vm.close());
    });
  } finally {
    agent.kill();
    await ended;
  }
}
