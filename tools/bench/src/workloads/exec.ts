// Measures what starting a command costs when the agent is under load or has optional features turned on.
import { text } from "node:stream/consumers";
import type { VM } from "@guestwire/client";
import { sizeText } from "../bytes.ts";
import { type Testbed, TOKEN } from "../testbed.ts";
import { latency, MiB, millisecondsOf } from "../timing.ts";
import type { Contender, Workload } from "../workload.ts";
import { blocks } from "./streams.ts";
import { roundsOfTrue, runTrue } from "./true.ts";

const HOLDERS = 50;
const TAIL_CALLS = 500;

const withFlags =
  (flags: (testbed: Testbed) => string[]): Contender =>
  async (testbed) =>
    roundsOfTrue(testbed, (await testbed.agent(flags(testbed))).vm);

const heldBytes = (testbed: Testbed): number => testbed.scale(HOLDERS) * testbed.block.length;

const burdened: Workload = {
  name: "exec/burdened",
  title: (testbed) => `Run /bin/true on a fresh agent, p50; held output is ${sizeText(heldBytes(testbed))}`,
  unit: "ms",
  rounds: 7,
  contenders: {
    plain: withFlags(() => []),
    "with output held": async (testbed) => {
      const { vm } = await testbed.agent();
      const retainBytes = testbed.block.length;
      for (let held = 0; held < heldBytes(testbed); held += retainBytes) {
        const child = await vm.spawn({ command: "cat", args: [testbed.blockFile], detached: true, retainBytes });
        await child.result;
      }
      const round = await roundsOfTrue(testbed, vm);
      const records = await vm.executions.list();
      const kept = records.reduce((sum, record) => sum + record.outputBytes - record.retainedFrom, 0);
      if (kept !== heldBytes(testbed)) throw new Error(`the agent holds ${kept / MiB} MiB: it needs more memory`);
      return round;
    },
    "with a token": async (testbed) => {
      const { vm } = await testbed.agent(["--token-file", await testbed.file(TOKEN)], { token: TOKEN });
      return roundsOfTrue(testbed, vm);
    },
    "with --state-dir": withFlags((testbed) => ["--state-dir", testbed.path()]),
  },
  inGuest: { "with cgroups": withFlags(() => ["--cgroup-root", "/sys/fs/cgroup/bench"]) },
  targets: ["with output held", "with a token", "with --state-dir", "with cgroups"].map((of) => ({
    of,
    against: "plain",
    atMost: 1.2,
  })),
};

const tail = (testbed: Testbed): Promise<number> => latency(testbed.scale(TAIL_CALLS), () => runTrue(testbed.vm), 99);

const besideStreams: Workload = {
  name: "exec/beside-streams",
  title: "Run /bin/true, p99",
  unit: "ms",
  rounds: 3,
  contenders: {
    idle: async (testbed) => () => tail(testbed),
    "beside four saturated streams": async (testbed) => async () => {
      const stops = await Promise.all(Array.from({ length: 4 }, () => saturate(testbed)));
      try {
        return await tail(testbed);
      } finally {
        await Promise.all(stops.map((stop) => stop()));
      }
    },
  },
  targets: [{ of: "beside four saturated streams", against: "idle", atMost: 10 }],
};

/** Reads an endless stream as fast as it comes, on the caller's own connection, until it is told to stop. */
async function saturate(testbed: Testbed): Promise<() => Promise<unknown>> {
  const args = ["-c", 'while "$@"; do :; done', "sh", ...blocks(testbed, 1024 * MiB)];
  const child = await testbed.vm.spawn({ command: "sh", args });
  const drained = child.stdout.pipeTo(new WritableStream());
  drained.catch(() => {});
  return () => Promise.all([child.cancel(), drained]);
}

const crowd =
  (full: number): Contender =>
  async (testbed) => {
    const count = testbed.scale(full);
    return async () => (await millisecondsOf(() => runCrowd(testbed.vm, count))) / count;
  };

const atOnce: Workload = {
  name: "exec/at-once",
  title: "Start many cats, then give each a line and end it; cost of each",
  unit: "ms",
  contenders: {},
  onHost: { "100 at once": crowd(100), "1,000 at once": crowd(1000) },
  targets: [{ of: "1,000 at once", against: "100 at once", atMost: 1.5 }],
};

async function runCrowd(vm: VM, count: number): Promise<void> {
  const children = await Promise.all(Array.from({ length: count }, () => vm.spawn({ command: "cat" })));
  await Promise.all(
    children.map(async (child) => {
      const writer = child.stdin.getWriter();
      const [echo] = await Promise.all([text(child.stdout), writer.write(child.id), writer.close(), child.result]);
      if (echo !== child.id) throw new Error(`${child.id} got the output ${JSON.stringify(echo)}`);
    }),
  );
}

export const execWorkloads = [burdened, besideStreams, atOnce];
