// What a start costs when the agent has more to do.
import { text } from "node:stream/consumers";
import type { VM } from "@guestwire/client";
import { sizeText } from "../bytes.ts";
import { type Stage, TOKEN } from "../stage.ts";
import { latency, MiB, millisecondsOf } from "../timing.ts";
import type { Contender, Workload } from "../workload.ts";
import { blocks } from "./streams.ts";
import { roundsOfTrue, runTrue } from "./true.ts";

const HOLDERS = 50;
const TAIL_CALLS = 500;

const withFlags =
  (flags: (stage: Stage) => string[]): Contender =>
  async (stage) =>
    roundsOfTrue(stage, (await stage.agent(flags(stage))).vm);

const heldBytes = (stage: Stage): number => stage.scale(HOLDERS) * stage.block.length;

const burdened: Workload = {
  name: "exec/burdened",
  title: (stage) => `Run /bin/true on a fresh agent, p50; held output is ${sizeText(heldBytes(stage))}`,
  unit: "ms",
  rounds: 7,
  contenders: {
    plain: withFlags(() => []),
    "with output held": async (stage) => {
      const { vm } = await stage.agent();
      const retainBytes = stage.block.length;
      for (let held = 0; held < heldBytes(stage); held += retainBytes) {
        const child = await vm.spawn({ command: "cat", args: [stage.blockFile], detached: true, retainBytes });
        await child.result;
      }
      const round = await roundsOfTrue(stage, vm);
      const records = await vm.executions.list();
      const kept = records.reduce((sum, record) => sum + record.outputBytes - record.retainedFrom, 0);
      if (kept !== heldBytes(stage)) throw new Error(`the agent holds ${kept / MiB} MiB: it needs more memory`);
      return round;
    },
    "with a token": async (stage) => {
      const { vm } = await stage.agent(["--token-file", await stage.file(TOKEN)], { token: TOKEN });
      return roundsOfTrue(stage, vm);
    },
    "with --state-dir": withFlags((stage) => ["--state-dir", stage.path()]),
  },
  inGuest: { "with cgroups": withFlags(() => ["--cgroup-root", "/sys/fs/cgroup/bench"]) },
  targets: ["with output held", "with a token", "with --state-dir", "with cgroups"].map((of) => ({
    of,
    against: "plain",
    atMost: 1.2,
  })),
};

const tail = (stage: Stage): Promise<number> => latency(stage.scale(TAIL_CALLS), () => runTrue(stage.vm), 99);

const besideStreams: Workload = {
  name: "exec/beside-streams",
  title: "Run /bin/true, p99",
  unit: "ms",
  rounds: 3,
  contenders: {
    idle: async (stage) => () => tail(stage),
    "beside four saturated streams": async (stage) => async () => {
      const stops = await Promise.all(Array.from({ length: 4 }, () => saturate(stage)));
      try {
        return await tail(stage);
      } finally {
        await Promise.all(stops.map((stop) => stop()));
      }
    },
  },
  targets: [{ of: "beside four saturated streams", against: "idle", atMost: 10 }],
};

/** Reads an endless stream as fast as it comes, on the caller's own connection, until it is told to stop. */
async function saturate(stage: Stage): Promise<() => Promise<unknown>> {
  const args = ["-c", 'while "$@"; do :; done', "sh", ...blocks(stage, 1024 * MiB)];
  const child = await stage.vm.spawn({ command: "sh", args });
  const drained = child.stdout.pipeTo(new WritableStream());
  drained.catch(() => {});
  return () => Promise.all([child.cancel(), drained]);
}

const crowd =
  (full: number): Contender =>
  async (stage) => {
    const count = stage.scale(full);
    return async () => (await millisecondsOf(() => runCrowd(stage.vm, count))) / count;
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
