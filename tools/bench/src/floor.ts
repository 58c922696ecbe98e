// The caller's side of floor.c.
import { once } from "node:events";
import type { Command } from "@guestwire/image";
import { startProgram } from "./programs.ts";
import type { Stage } from "./stage.ts";
import { percentile } from "./timing.ts";

/** Starts a server for `command` on this machine, and gives the path of its socket. */
export async function startFloor(stage: Stage, mode: "serve" | "relay", command: Command): Promise<string> {
  const path = stage.path();
  const { child, succeeded } = startProgram(stage, [stage.floor, mode, path, ...command]);
  await Promise.race([once(child.stdout, "data"), succeeded]);
  return path;
}

/** Starts a TCP server that runs `command` on each connection, and gives its loopback port. */
export async function startInetd(stage: Stage, command: Command): Promise<number> {
  const { child, succeeded } = startProgram(stage, [stage.floor, "inetd", ...command]);
  return Number(await Promise.race([once(child.stdout, "data"), succeeded]));
}

/** The median time of a program that is started from C, so that the caller's fork is no part of it. */
export async function timeFromC(stage: Stage, count: number, command: Command): Promise<number> {
  const times = await stage.run([stage.floor, "time", String(count), ...command]);
  return percentile(times.trimEnd().split("\n").map(Number), 50);
}
