import type { Command } from "commander";

/** Ends a command's `--help` with examples. */
export function addExamples(command: Command, examples: [line: string, meaning: string][]): Command {
  const text = examples.map(([line, meaning]) => `  # ${meaning}\n  ${line}`).join("\n\n");
  return command.addHelpText("after", `\nExamples:\n${text}`);
}
