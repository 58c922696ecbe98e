import { homeOf } from "@guestwire/protocol/bundle";
import { KEEPER_NAME, keeperProgram } from "../keeper/become.ts";
import type { Engine } from "./engine.ts";

/**
 * For a serving process whose keeper has died, and which must end too. A daemon that then wrote to its output would die
 * of SIGPIPE, so each gets a small reader that throws the output away and ends with it.
 */
export function leaveDaemonsRunning({ registry }: Engine): void {
  // Unlike the addon's, this one has started the program when it returns.
  const { spawn } = process.getBuiltinModule("node:child_process");
  for (const { active, run } of registry.executions()) {
    const [first, second = "ignore" as const] = active ? [] : (run?.outputFds ?? []);
    if (first === undefined) continue;
    const options = { argv0: KEEPER_NAME, cwd: "/", env: {}, detached: true };
    spawn(homeOf(keeperProgram()), ["--discard"], { ...options, stdio: [first, second, "ignore"] });
  }
}
