// Runs the code that launches programs in a separate process under a keeper, to see which objects it retains and how
// often it scans processes. The argument names a check, whose findings are printed as JSON.
import { setTimeout } from "node:timers/promises";
import { type Launched, launch } from "../src/engine/start/launch.ts";
import type { StartRequest } from "../src/engine/start/request.ts";
import { ProcTracker } from "../src/engine/tree/proc-tracker.ts";
import { stopTree } from "../src/engine/tree/stop.ts";
import { Fault } from "../src/fault.ts";
import { becomeKeeper } from "../src/keeper/become.ts";
import { keeper } from "../src/keeper/keeper.ts";
import { SharedMemory } from "../src/memory/shared-memory.ts";

becomeKeeper();
const { programs } = keeper();
const { slots } = new SharedMemory();
const tracker = new ProcTracker();
tracker.finishTakeover();
const ignore = (): void => {};

function requestFor(command: string | Uint8Array, args: string[]): StartRequest {
  const io = { kind: "captured" };
  const request = { command, args, cwd: "/", env: { A: "b" }, user: "", scriptArgs: [], limits: {}, rlimits: {}, io };
  return request as unknown as StartRequest;
}

async function runToExit(request: StartRequest): Promise<Launched> {
  const slot = slots.allocate();
  const launched = await new Promise<Launched | Fault>((resolve) => {
    const defaults = { env: {}, user: "", workspace: "/" };
    const start = { request, defaults, slot, marker: `test/${slot.serial}`, scriptPath: undefined, wantsInput: false };
    launch({ ...start, tracker, resetOomScore: false, onTreeEmpty: ignore, onPrepared: ignore }, resolve);
  });
  if (launched instanceof Fault) throw launched;
  await new Promise<void>((resolve) => programs.watch(launched.pid, 0, resolve));
  launched.stdio.close();
  launched.tree.leaderEnded(programs.endingOf(launched.pid)?.hasOrphans ?? true);
  programs.forget(launched.pid);
  return launched;
}

const CHECKS: Record<string, () => Promise<object>> = {
  async holds() {
    const parts: WeakRef<object>[] = [];
    const watched = (): StartRequest => {
      const request = requestFor(new TextEncoder().encode("true"), ["x"]);
      for (const part of [request, request.command, request.args, request.env, request.io])
        parts.push(new WeakRef(part as object));
      return request;
    };
    const launched = await runToExit(watched());
    // A WeakRef keeps its object alive until the current turn of the event loop ends.
    await setTimeout(0);
    globalThis.gc?.();
    return { heldParts: parts.filter((part) => part.deref()).length, started: launched.pid > 0 };
  },

  async scans() {
    const daemon = await runToExit(requestFor("sh", ["-c", "sleep 600 &"]));
    let scans = 0;
    const orphansAmong = programs.orphansAmong.bind(programs);
    programs.orphansAmong = (pids) => {
      if (pids.includes(1)) scans++;
      return orphansAmong(pids);
    };
    const members = new Set<string>();
    for (let round = 0; round < 20; round++) {
      const alone = await runToExit(requestFor("true", []));
      const { tree } = await runToExit(requestFor("sh", ["-c", "sleep 600 &"]));
      members.add(`${alone.tree.members().length} and ${tree.members().length}`);
      await stopTree(tree, 0);
    }
    return { scans, members: [...members], killed: (await stopTree(daemon.tree, 0)).killed.length };
  },
};

console.log(JSON.stringify(await CHECKS[process.argv[2] ?? ""]?.()));
process.exit(0);
