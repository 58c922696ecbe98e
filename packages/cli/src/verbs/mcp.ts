import { serveMcp } from "@guestwire/mcp";
import type { Command } from "commander";
import { note } from "../exit.ts";
import { collectGuest } from "../guest-option.ts";
import { addExamples } from "../help.ts";
import { addTargetOptions, type TargetOptions, tokenOf } from "../target.ts";
import { parseSize } from "../values.ts";

const KiB = 1024;

export function define(command: Command): void {
  command.option(
    "--guest <name=target>",
    'a guest to offer (repeatable); without it, the target is offered as "default"',
    collectGuest,
  );
  addTargetOptions(command)
    .option("--max-output <size>", "the most output or file content in one answer: 1K to 4M (default: 64K)", parseSize)
    .action(async (options: TargetOptions & { guest?: Map<string, string>; maxOutput?: number }) => {
      const { target, maxOutput = 64 * KiB } = options;
      const guests = options.guest ?? (target ? collectGuest(`default=${target}`) : undefined);
      if (!guests) throw new Error("no guest: give --guest NAME=TARGET, or --target");
      if (maxOutput < KiB || maxOutput > 4 * KiB * KiB) throw new Error(`--max-output is ${maxOutput}: give 1K to 4M`);
      const server = serveMcp({
        guests,
        token: await tokenOf(options),
        maxOutputBytes: maxOutput,
        onError: (error) => note(error.message),
      });
      await new Promise((resolve) => {
        // The SDK pauses stdin when it gives up on its host.
        for (const event of ["end", "close", "pause"]) process.stdin.once(event, resolve);
        for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, resolve);
      });
      await server.close();
    });
  addExamples(command, [
    ["guestwire mcp --guest dev=hvsock:/run/vm1/v.sock", "offer one guest to an MCP host"],
    ["guestwire mcp --guest a=vsock:3 --guest b=vsock:4", "offer two"],
  ]);
}
