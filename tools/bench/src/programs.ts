// Programs that a contender runs beside the caller.
import { type ChildProcessByStdio, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import type { Command } from "@guestwire/image";
import type { Stage } from "./stage.ts";
import type { Round } from "./workload.ts";

export interface Program {
  child: ChildProcessByStdio<Writable, Readable, null>;
  /** Rejects unless it exits with 0. */
  succeeded: Promise<void>;
}

/** It is killed at the end of the workload, if it still runs. */
export function startProgram(stage: Stage, [program, ...args]: Command, env?: Record<string, string>): Program {
  const child = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"], env: { ...process.env, ...env } });
  const succeeded = once(child, "exit").then(([code, signal]) => {
    if (code !== 0) throw new Error(`${program} ended with ${signal ?? code}`);
  });
  const ended = succeeded.catch(() => {});
  child.stdin.on("error", () => {});
  stage.defer(async () => {
    child.kill("SIGKILL");
    await ended;
  });
  return { child, succeeded };
}

/** A contender in another process, or language: for each line on its stdin it does a round, and prints the figure. */
export function roundsOf(stage: Stage, command: Command, env?: Record<string, string>): Round {
  const { child } = startProgram(stage, command, env);
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  return async () => {
    child.stdin.write("\n");
    const { value } = await lines.next();
    const figure = Number.parseFloat(value);
    if (Number.isNaN(figure)) throw new Error(`${command[0]} gave ${JSON.stringify(value)} in place of a figure`);
    return figure;
  };
}
