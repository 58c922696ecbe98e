// Measures one short command through each way of running it.
import { once } from "node:events";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import type { VM } from "@guestwire/client";
import { startQemuGuestAgent } from "@guestwire/testing/peers";
import { startFloor, timeFromC } from "../floor.ts";
import { roundsOf } from "../programs.ts";
import { connectToSandboxd } from "../sandboxd.ts";
import type { Testbed } from "../testbed.ts";
import { latency } from "../timing.ts";
import type { Round, Workload } from "../workload.ts";

export const TRUE = "/bin/true";
const CALLS = 200;
/** V8 needs about this many calls to optimise the code that they run. */
const WARM_UP_CALLS = 2000;

// This contender runs in a small process of its own, because a fork costs more the more memory the parent has.
const CHILD_PROCESS_CALLER = `
  const execFile = util.promisify(child_process.execFile);
  readline.createInterface(process.stdin).on("line", async () => {
    const times = [];
    while (times.length < process.argv[1]) {
      const began = performance.now();
      await execFile("${TRUE}");
      times.push(performance.now() - began);
    }
    console.log(times.sort((a, b) => a - b)[(times.length - 1) >> 1]);
  });`;

export const execTrue: Workload = {
  name: "exec/true",
  title: "Run /bin/true, p50",
  unit: "ms",
  rounds: 7,
  charted: true,
  contenders: {
    guestwire: (testbed) => roundsOfTrue(testbed, testbed.vm),
    "posix_spawn, no socket": async (testbed) => () => timeFromC(testbed, testbed.scale(CALLS), [TRUE]),
  },
  onHost: {
    "guestwire over TCP": async (testbed) => roundsOfTrue(testbed, (await testbed.agentOnTcp()).vm),
    floor,
    sandboxd: roundsOfSandboxd,
    "qemu-guest-agent": qemuGuestAgent,
    child_process: async (testbed) =>
      roundsOf(testbed, [process.execPath, "-e", CHILD_PROCESS_CALLER, String(testbed.scale(CALLS))]),
    OpenSSH: async (testbed) => {
      const { command } = await testbed.ssh();
      return () => timeFromC(testbed, testbed.scale(CALLS / 4), [...command, TRUE]);
    },
  },
  targets: [
    { of: "guestwire", against: "floor", atMost: 2 },
    { of: "guestwire", against: "sandboxd", atMost: 1 },
    { of: "guestwire", against: "qemu-guest-agent", atMost: 1 },
    { of: "guestwire", against: "child_process", atMost: 1 },
    { of: "guestwire", against: "OpenSSH", atMost: 0.2 },
  ],
};

export async function runTrue(vm: VM): Promise<void> {
  const { exit } = await vm.exec({ command: TRUE });
  if (exit.kind !== "exited" || exit.code !== 0) throw new Error(`${TRUE} ended with ${JSON.stringify(exit)}`);
}

export async function warmUp(testbed: Testbed, call: () => Promise<unknown>): Promise<void> {
  await latency(testbed.scale(WARM_UP_CALLS), call);
}

export async function warmRounds(testbed: Testbed, call: () => Promise<unknown>): Promise<Round> {
  await warmUp(testbed, call);
  return () => latency(testbed.scale(CALLS), call);
}

export function roundsOfTrue(testbed: Testbed, vm: VM): Promise<Round> {
  return warmRounds(testbed, () => runTrue(vm));
}

export async function roundsOfSandboxd(testbed: Testbed): Promise<Round> {
  const run = await connectToSandboxd(testbed);
  return warmRounds(testbed, () => run(TRUE));
}

async function floor(testbed: Testbed): Promise<Round> {
  const socket = connect(await startFloor(testbed, "serve", [TRUE]));
  testbed.defer(() => socket.destroy());
  return () =>
    latency(testbed.scale(CALLS), () => {
      socket.write("x");
      return once(socket, "data");
    });
}

/** qemu-guest-agent has no call that waits for an exit, so this polls it without pausing. */
async function qemuGuestAgent(testbed: Testbed): Promise<Round> {
  const agent = await startQemuGuestAgent();
  testbed.defer(() => agent.stop());
  const socket = connect(agent.socketPath);
  testbed.defer(() => socket.destroy());
  const lines = createInterface(socket)[Symbol.asyncIterator]();
  const ask = async (execute: string, args: object): Promise<{ pid: number; exited: boolean; exitcode: number }> => {
    socket.write(`${JSON.stringify({ execute, arguments: args })}\n`);
    const reply = JSON.parse((await lines.next()).value);
    if (reply.error) throw new Error(`qemu-guest-agent: ${reply.error.desc}`);
    return reply.return;
  };
  const call = async (): Promise<void> => {
    let state = await ask("guest-exec", { path: TRUE, "capture-output": true });
    for (const { pid } = state; !state.exited; ) state = await ask("guest-exec-status", { pid });
    if (state.exitcode !== 0) throw new Error(`${TRUE} ended with ${JSON.stringify(state)}`);
  };
  return () => latency(testbed.scale(CALLS), call);
}
