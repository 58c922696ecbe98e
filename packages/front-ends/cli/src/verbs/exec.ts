import { type Command, Option } from "commander";
import { addConnectOptions, type ConnectOptions, withVM } from "../connect.ts";
import { addExamples } from "../help.ts";
import { addReadinessOptions } from "../run/readiness.ts";
import { addRunOptions, prepareRun, type RunOptions } from "../run-command.ts";

const EXIT_CODES = `
Exit code: the program's own, or 128+n if signal n ended it; 124 after a timeout;
126 or 127 if it cannot run or is missing; 125 for a failure of guestwire itself.`;

export function define(command: Command): void {
  addReadinessOptions(addRunOptions(addConnectOptions(command)))
    .addOption(
      new Option(
        "--session <name>",
        "run it in this session, which keeps the directory, variables and functions; opens it if need be",
      ).conflicts("script"),
    )
    .addHelpText("after", EXIT_CODES)
    .action(async (argv: string[], options: ConnectOptions & RunOptions) => {
      process.exitCode = await withVM(options, await prepareRun(argv, options));
    });
  addExamples(command, [
    ["guestwire exec --target local: -- uname -m", "a program and its arguments, with no shell"],
    ["guestwire exec --timeout 30s --shell 'ls /etc | wc -l'", "a shell string, with a deadline"],
    ["tar c src | guestwire exec -i -- tar x", "in a pipeline"],
    ["guestwire exec -it -- top", "on a terminal"],
    [
      "guestwire exec -d --name web --wait-port 8000 -- python3 -m http.server",
      "a server; see logs, attach and cancel",
    ],
    ["guestwire exec --session work --shell 'cd /tmp'", "later lines of that session begin in /tmp"],
  ]);
}
