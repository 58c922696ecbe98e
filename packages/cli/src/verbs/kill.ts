import type { KillOptions } from "@guestwire/client";
import { type Command, Option } from "commander";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { note } from "../exit.ts";
import { addExamples } from "../help.ts";
import { printJson } from "../print.ts";

interface Options extends ConnectOptions {
  signal: string;
  scope: KillOptions["scope"];
  json?: boolean;
}

export function define(command: Command): void {
  addConnectOptions(command)
    .argument("<id>", "the execution")
    .option("-s, --signal <signal>", "a name such as SIGINT or hup, or a number from 1 to 64", "SIGTERM")
    .addOption(
      new Option("--scope <scope>", "who gets it").choices(["process", "process-group", "tree"]).default("process"),
    )
    .option("--json", "print whether any process got it")
    .action(async (id: string, options: Options) => {
      const signal = /^\d+$/.test(options.signal) ? Number(options.signal) : options.signal;
      const delivered = await withVM(options, (vm) => vm.executions.kill(id, signal, { scope: options.scope }));
      if (options.json) await printJson({ id, delivered });
      else if (!delivered) note(`nothing was signalled: ${id} has no process left in scope ${options.scope}`);
    });
  addExamples(command, [
    ["guestwire kill web --signal HUP", "ask a server to reload"],
    ["guestwire kill build --signal STOP --scope tree", "pause all that it started"],
  ]);
}
