// One short command, through each way of running it.
import { once } from "node:events";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import type { VM } from "@guestwire/client";
import { startQemuGuestAgent } from "@guestwire/testing/peers";
import { startFloor, timeFromC } from "../floor.ts";
import { roundsOf } from "../programs.ts";
import { connectToSandboxd } from "../sandboxd.ts";
import type { Stage } from "../stage.ts";
import { latency } from "../timing.ts";
import type { Round, Workload } from "../workload.ts";

export const TRUE = "/bin/true";
const CALLS = 200;
/** V8 takes about this many calls to compile the path that they take. */
const WARM_UP_CALLS = 2000;

// It has a process of its own, since a fork from the benchmark would pay for all of the benchmark's memory.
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
    guestwire: (stage) => roundsOfTrue(stage, stage.vm),
    "posix_spawn, no socket": async (stage) => () => timeFromC(stage, stage.scale(CALLS), [TRUE]),
  },
  onHost: {
    "guestwire over TCP": async (stage) => roundsOfTrue(stage, (await stage.agentOnTcp()).vm),
    floor,
    sandboxd: roundsOfSandboxd,
    "qemu-guest-agent": qemuGuestAgent,
    child_process: async (stage) =>
      roundsOf(stage, [process.execPath, "-e", CHILD_PROCESS_CALLER, String(stage.scale(CALLS))]),
    OpenSSH: async (stage) => {
      const { command } = await stage.ssh();
      return () => timeFromC(stage, stage.scale(CALLS / 4), [...command, TRUE]);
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

export async function warmUp(stage: Stage, call: () => Promise<unknown>): Promise<void> {
  await latency(stage.scale(WARM_UP_CALLS), call);
}

export async function warmRounds(stage: Stage, call: () => Promise<unknown>): Promise<Round> {
  await warmUp(stage, call);
  return () => latency(stage.scale(CALLS), call);
}

export function roundsOfTrue(stage: Stage, vm: VM): Promise<Round> {
  return warmRounds(stage, () => runTrue(vm));
}

export async function roundsOfSandboxd(stage: Stage): Promise<Round> {
  const run = await connectToSandboxd(stage);
  return warmRounds(stage, () => run(TRUE));
}

async function floor(stage: Stage): Promise<Round> {
  const socket = connect(await startFloor(stage, "serve", [TRUE]));
  stage.defer(() => socket.destroy());
  return () =>
    latency(stage.scale(CALLS), () => {
      socket.write("x");
      return once(socket, "data");
    });
}

/** It has no call that waits, so it is polled without a pause. */
async function qemuGuestAgent(stage: Stage): Promise<Round> {
  const agent = await startQemuGuestAgent();
  stage.defer(() => agent.stop());
  const socket = connect(agent.socketPath);
  stage.defer(() => socket.destroy());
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
  return () => latency(stage.scale(CALLS), call);
}
