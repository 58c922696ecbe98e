import { serveMcp } from "@guestwire/mcp";
import type { Command } from "commander";
import { note } from "../exit.ts";
import { collectGuest } from "../guest-option.ts";
import { addExamples } from "../help.ts";
import { addTargetOptions, type TargetOptions, tokenOf } from "../target.ts";
import { parseDuration, parseSize } from "../values.ts";

const KiB = 1024;
/** The default for --answer-within. The official MCP SDKs give up on a call after 60 s. */
const ANSWER_WITHIN_MS = 50_000;
const DAY_MS = 86_400_000;

interface Options extends TargetOptions {
  guest?: Map<string, string>;
  maxOutput?: number;
  answerWithin?: number;
  user?: string;
}

export function define(command: Command): void {
  command.option(
    "--guest <name=target>",
    'a guest to offer (repeatable); without it, the target is offered as "default"',
    collectGuest,
  );
  addTargetOptions(command)
    .option("--max-output <size>", "the size of the largest answer: 1K to 4M (default: 64K)", parseSize)
    .option(
      "--answer-within <duration>",
      "how long a tool waits before it answers with what it has (default: 50s)",
      parseDuration,
    )
    .option("-u, --user <user>", "run commands and handle files as this user: a name or uid, with an optional :group")
    .action(async (options: Options) => {
      const { target, maxOutput = 64 * KiB, answerWithin = ANSWER_WITHIN_MS, user } = options;
      const guests = options.guest ?? (target ? collectGuest(`default=${target}`) : undefined);
      if (!guests) throw new Error("no guest: give --guest NAME=TARGET, or --target");
      if (maxOutput < KiB || maxOutput > 4 * KiB * KiB) throw new Error(`--max-output is ${maxOutput}: give 1K to 4M`);
      if (answerWithin < 1000 || answerWithin > DAY_MS)
        throw new Error(`--answer-within is ${answerWithin}ms: give 1s to 1d`);
      // An empty value probably comes from an unset shell variable. It must not fall back to the agent's own user.
      if (user === "") throw new Error("--user is empty: give a name or uid, or leave it out");
      const server = serveMcp({
        guests,
        token: await tokenOf(options),
        maxOutputBytes: maxOutput,
        answerWithinMs: answerWithin,
        user,
        onError: (error) => note(error.message),
      });
      await new Promise((resolve) => {
        // The MCP SDK pauses stdin when it closes the connection to its host.
        for (const event of ["end", "close", "pause"]) process.stdin.once(event, resolve);
        for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, resolve);
      });
      await server.close();
    });
  addExamples(command, [
    ["guestwire mcp --guest dev=hvsock:/run/vm1/v.sock", "offer one guest to an MCP host"],
    ["guestwire mcp --guest a=vsock:3 --guest b=vsock:4", "offer two"],
    ["guestwire mcp --guest dev=vsock:3 --user app", "give the model only the rights of app"],
  ]);
}
