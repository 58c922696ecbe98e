// Starts the servers of ../floor.c. A "floor" is a minimal C program that does a workload's job, and so gives a lower
// bound on its cost.
import { once } from "node:events";
import type { Command } from "@guestwire/image";
import { startProgram } from "./programs.ts";
import type { Testbed } from "./testbed.ts";
import { percentile } from "./timing.ts";

/** Starts a server for `command` on this machine, and gives the path of its socket. */
export async function startFloor(testbed: Testbed, mode: "serve" | "relay", command: Command): Promise<string> {
  const path = testbed.path();
  const { child, succeeded } = startProgram(testbed, [testbed.floor, mode, path, ...command]);
  await Promise.race([once(child.stdout, "data"), succeeded]);
  return path;
}

/** Starts a TCP server that runs `command` on each connection, and gives its loopback port. */
export async function startInetd(testbed: Testbed, command: Command): Promise<number> {
  const { child, succeeded } = startProgram(testbed, [testbed.floor, "inetd", ...command]);
  return Number(await Promise.race([once(child.stdout, "data"), succeeded]));
}

/**
 * The median run time of a program. It is started from C, so that the cost of forking this large process is not
 * counted.
 */
export async function timeFromC(testbed: Testbed, count: number, command: Command): Promise<number> {
  const times = await testbed.run([testbed.floor, "time", String(count), ...command]);
  return percentile(times.trimEnd().split("\n").map(Number), 50);
}
