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
    .argument("<id>", "the execution's id or name")
    .option("-s, --signal <signal>", "a name such as SIGINT or hup, or a number from 1 to 64", "SIGTERM")
    .addOption(
      new Option("--scope <scope>", "who gets it").choices(["process", "process-group", "tree"]).default("process"),
    )
    .option("--json", "print whether any process got it")
    .action(async (idOrName: string, options: Options) => {
      const signal = /^\d+$/.test(options.signal) ? Number(options.signal) : options.signal;
      await withVM(options, async (vm) => {
        const { id } = await vm.executions.get(idOrName);
        const delivered = await vm.executions.kill(id, signal, { scope: options.scope });
        if (options.json) await printJson({ id, delivered });
        else if (!delivered) note(`nothing was signalled: ${idOrName} has no process left in scope ${options.scope}`);
      });
    });
  addExamples(command, [
    ["guestwire kill web --signal HUP", "ask a server to reload"],
    ["guestwire kill build --signal STOP --scope tree", "pause all that it started"],
  ]);
}
