// The first calls to a server that has just started, which are all the calls that many guests ever get.
import { connectToSandboxd } from "../sandboxd.ts";
import type { Stage } from "../stage.ts";
import { latency, millisecondsOf } from "../timing.ts";
import type { Contender, Workload } from "../workload.ts";
import { runTrue, TRUE, warmUp } from "./true.ts";

const NEXT_CALLS = 50;

type Call = () => Promise<void>;
/** Starts a server, connects, and gives the call that runs /bin/true on it. */
type Start = (stage: Stage) => Promise<Call>;

const startAgent: Start = async (stage) => {
  const { vm } = await stage.agent();
  return () => runTrue(vm);
};

const startSandboxd: Start = async (stage) => {
  const run = await connectToSandboxd(stage);
  return () => run(TRUE);
};

/** Each round has a fresh server. The client is warm, from calls to a server that is then thrown away. */
function onFreshServers(time: (call: Call) => Promise<number>): Pick<Workload, "unit" | "contenders" | "onHost"> {
  const contender =
    (start: Start): Contender =>
    async (stage) => {
      await stage.briefly(async () => warmUp(stage, await start(stage)));
      return () => stage.briefly(async () => time(await start(stage)));
    };
  return {
    unit: "ms",
    contenders: {},
    onHost: { guestwire: contender(startAgent), sandboxd: contender(startSandboxd) },
  };
}

export const coldWorkloads: Workload[] = [
  {
    name: "cold/first",
    title: "The first /bin/true on a fresh server",
    rounds: 15,
    ...onFreshServers(millisecondsOf),
    targets: [{ of: "guestwire", against: "sandboxd", atMost: 2 }],
  },
  {
    name: "cold/next",
    title: `Calls 2 to ${NEXT_CALLS + 1} on a fresh server, p50`,
    rounds: 11,
    charted: true,
    ...onFreshServers(async (call) => {
      await call();
      return latency(NEXT_CALLS, call);
    }),
    targets: [{ of: "guestwire", against: "sandboxd", atMost: 1.25 }],
  },
];
