import type { Command } from "commander";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { addExamples } from "../help.ts";
import { addStartOptions, type StartOptions } from "../run/options.ts";
import { prepareShell } from "../run-command.ts";

export function define(command: Command): void {
  addStartOptions(addConnectOptions(command)).action(async (options: ConnectOptions & StartOptions) => {
    process.exitCode = await withVM(options, await prepareShell(options));
  });
  addExamples(command, [
    ["guestwire shell --target vsock:3", "the default user's login shell"],
    ["guestwire shell --user app --name work", "Ctrl-] leaves it running, and guestwire attach work returns to it"],
    ["guestwire exec -it -- bash", "another shell"],
  ]);
}
