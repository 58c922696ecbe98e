import { VERSION } from "@guestwire/protocol/version";
import { Command } from "commander";
import { exit, reportFailure, watchOutput } from "./exit.ts";
import { withFlagNames } from "./flag-names.ts";
import { addExamples } from "./help.ts";
import { checkArgumentsAreText } from "./original-bytes.ts";
import { replaceStandardStreams } from "./standard-streams.ts";
import { keepTerminalSettingsAtSignals } from "./terminal-settings.ts";
import { VERBS } from "./verb-table.ts";

let running: Command | undefined;

const program = new Command("guestwire")
  .description("Run commands inside a Linux VM.")
  .version(VERSION)
  .enablePositionalOptions()
  .exitOverride()
  .hook("preAction", (_, verb) => {
    running = verb;
    // Only a program and its arguments are sent as bytes. Everything else, including a script's arguments, must be
    // UTF-8.
    const runsProgram = verb.registeredArguments[0]?.name() === "program" && verb.opts().script === undefined;
    checkArgumentsAreText(runsProgram ? verb.args.length : 0);
  })
  .configureOutput({ outputError: (text, write) => write(text.replace(/^error:/, "guestwire:")) });
addExamples(program, [
  ["guestwire vm run -- uname -r", "boot a QEMU guest and run it there"],
  ["guestwire exec --target vsock:3 -- uname -r", "run it in a guest that is up"],
  ["guestwire exec --target local: -- uname -r", "run it on this machine, with no isolation"],
  ["guestwire exec --help", "the options and examples of one verb"],
]);

async function main(): Promise<void> {
  const [first, second] = process.argv.slice(2);
  const chosen = first === "help" ? second : first;
  for (const [name, summary, load] of VERBS) {
    const command = program.command(name).description(summary).summary(summary);
    if (name === chosen) (await load()).define(command);
  }
  await program.parseAsync();
}

replaceStandardStreams();
keepTerminalSettingsAtSignals();
watchOutput();
main()
  .catch((error) => {
    process.exitCode = reportFailure(withFlagNames(error, running));
  })
  .then(exit);
