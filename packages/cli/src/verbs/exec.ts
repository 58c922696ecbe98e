import type { Command } from "commander";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { addExamples } from "../help.ts";
import { addRunOptions, prepareRun, type RunOptions } from "../run-command.ts";

const EXIT_CODES = `
Exit code: the program's own, or 128+n if signal n ended it; 124 after a timeout;
126 or 127 if it cannot run or is missing; 125 for a failure of guestwire itself.`;

export function define(command: Command): void {
  addRunOptions(addConnectOptions(command))
    .addHelpText("after", EXIT_CODES)
    .action(async (argv: string[], options: ConnectOptions & RunOptions) => {
      process.exitCode = await withVM(options, await prepareRun(argv, options));
    });
  addExamples(command, [
    ["guestwire exec --target local: -- uname -m", "a program and its arguments, with no shell"],
    ["guestwire exec --timeout 30s --shell 'ls /etc | wc -l'", "a shell string, with a deadline"],
    ["tar c src | guestwire exec -i -- tar x", "in a pipeline"],
    ["guestwire exec -it -- top", "on a terminal"],
    ["guestwire exec --detach --id web -- python3 -m http.server", "in the background; see logs, attach and cancel"],
  ]);
}
