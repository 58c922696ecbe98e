import { builtFile } from "@guestwire/linux";
import { type CliResult, startCommand } from "@guestwire/testing";

export const AGENT = [process.execPath, "--", builtFile("guestwire-agent.cjs"), "--listen", "stdio:"];

/** Runs the agent with `--check`. `prefix` is an optional command to run it under. */
export function check(flags: string[], prefix: string[] = []): Promise<CliResult> {
  return startCommand([...prefix, ...AGENT, "--check", ...flags]).result;
}
