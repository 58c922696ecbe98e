import type { Program, Script } from "@guestwire/client";
import { originalArguments } from "../original-bytes.ts";
import type { RunOptions } from "./options.ts";
import { readScript } from "./script-file.ts";

/** What the command line asks to run. */
export async function programOf(
  argv: string[],
  options: RunOptions,
): Promise<(Program | Script) & { shellText?: boolean }> {
  const { shell, script, interpreter } = options;
  if (shell !== undefined) {
    if (argv.length > 0)
      throw new Error(`--shell takes one string, but ${argv[0]} follows it: quote the whole command`);
    // A shell would read the whole string as one comment, run nothing, and report success.
    if (/^#[^\n]*\r[^\r\n]/.test(shell))
      throw new Error("the lines of --shell end with CR alone, which a shell does not take for a line end: use LF");
    return {
      command: interpreter ?? "/bin/sh",
      args: [options.login === false ? "-c" : "-lc", shell],
      shellText: true,
    };
  }
  if (script !== undefined) {
    if (script === "-" && options.interactive) throw new Error("--script - and -i cannot both read stdin");
    const text = await readScript(script);
    return { ...(interpreter ? { command: interpreter } : interpreterOf(text)), script: text, scriptArgs: argv };
  }
  if (interpreter !== undefined) throw new Error("--interpreter needs --shell or --script");
  const [command, ...args] = originalArguments(argv);
  if (command === undefined) throw new Error("nothing to run: give -- PROGRAM ARG..., --shell STRING or --script FILE");
  return { command, args };
}

/** Reads a #! line as Linux does: a path, and the rest as one argument. */
function interpreterOf(script: Buffer): Pick<Script, "command" | "args"> {
  const [, command, argument] = /^#![ \t]*(\S+)[ \t]*(.*?)[ \t]*(\n|$)/.exec(script.toString("utf8", 0, 256)) ?? [];
  return { command, args: argument ? [argument] : [] };
}
