import { homeOf } from "@guestwire/protocol/bundle";
import { KEEPER_NAME, keeperProgram } from "../keeper/become.ts";
import type { Engine } from "./engine.ts";

/**
 * Call this when the keeper has died, just before the serving process exits too. A daemon that wrote to its output
 * after that would die of SIGPIPE. So the pipes of each finished execution go to a small process that discards the
 * output until end of file.
 */
export function leaveDaemonsRunning({ registry }: Engine): void {
  // Node's `spawn` is used because, unlike the addon's, it has started the program by the time it returns.
  const { spawn } = process.getBuiltinModule("node:child_process");
  for (const { active, run } of registry.executions()) {
    const [first, second = "ignore" as const] = active ? [] : (run?.outputFds ?? []);
    if (first === undefined) continue;
    const options = { argv0: KEEPER_NAME, cwd: "/", env: {}, detached: true };
    spawn(homeOf(keeperProgram()), ["--discard"], { ...options, stdio: [first, second, "ignore"] });
  }
}
