// Measures the first calls to a server that has just started. Many guests never receive more calls than these.
import { connectToSandboxd } from "../sandboxd.ts";
import type { Testbed } from "../testbed.ts";
import { latency, millisecondsOf } from "../timing.ts";
import type { Contender, Workload } from "../workload.ts";
import { runTrue, TRUE, warmUp } from "./true.ts";

const NEXT_CALLS = 50;

type Call = () => Promise<void>;
/** Starts a server, connects, and gives the call that runs /bin/true on it. */
type Start = (testbed: Testbed) => Promise<Call>;

const startAgent: Start = async (testbed) => {
  const { vm } = await testbed.agent();
  return () => runTrue(vm);
};

const startSandboxd: Start = async (testbed) => {
  const run = await connectToSandboxd(testbed);
  return () => run(TRUE);
};

/** Starts a fresh server for each round. The client is first warmed up against a server that is then discarded. */
function onFreshServers(time: (call: Call) => Promise<number>): Pick<Workload, "unit" | "contenders" | "onHost"> {
  const contender =
    (start: Start): Contender =>
    async (testbed) => {
      await testbed.withOwnCleanUp(async () => warmUp(testbed, await start(testbed)));
      return () => testbed.withOwnCleanUp(async () => time(await start(testbed)));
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
