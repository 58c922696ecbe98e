// Programs that a contender runs beside the caller.
import { type ChildProcessByStdio, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import type { Command } from "@guestwire/image";
import type { Testbed } from "./testbed.ts";
import type { Round } from "./workload.ts";

export interface Program {
  child: ChildProcessByStdio<Writable, Readable, null>;
  /** Rejects unless the program exits with 0. */
  succeeded: Promise<void>;
}

/** Starts a program, which is killed at the end of the workload if it still runs. */
export function startProgram(testbed: Testbed, [program, ...args]: Command, env?: Record<string, string>): Program {
  const child = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"], env: { ...process.env, ...env } });
  const succeeded = once(child, "exit").then(([code, signal]) => {
    if (code !== 0) throw new Error(`${program} ended with ${signal ?? code}`);
  });
  const ended = succeeded.catch(() => {});
  child.stdin.on("error", () => {});
  testbed.defer(async () => {
    child.kill("SIGKILL");
    await ended;
  });
  return { child, succeeded };
}

/**
 * Runs a contender in another process. For each line on its stdin, that process does one round and prints the figure.
 */
export function roundsOf(testbed: Testbed, command: Command, env?: Record<string, string>): Round {
  const { child } = startProgram(testbed, command, env);
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  return async () => {
    child.stdin.write("\n");
    const { value } = await lines.next();
    const figure = Number.parseFloat(value);
    if (Number.isNaN(figure)) throw new Error(`${command[0]} gave ${JSON.stringify(value)} in place of a figure`);
    return figure;
  };
}
