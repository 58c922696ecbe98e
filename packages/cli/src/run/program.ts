import { createReadStream, readFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import type { Program, Script } from "@guestwire/client";
import { DEFAULT_LIMITS } from "@guestwire/protocol";
import type { RunOptions } from "./options.ts";

/** What the command line asks to run. */
export async function programOf(argv: string[], options: RunOptions): Promise<Program | Script> {
  const { shell, script, interpreter } = options;
  if (shell !== undefined) {
    if (argv.length > 0)
      throw new Error(`--shell takes one string, but ${argv[0]} follows it: quote the whole command`);
    return { command: interpreter ?? "/bin/sh", args: [options.login === false ? "-c" : "-lc", shell] };
  }
  if (script !== undefined) {
    if (script === "-" && options.interactive) throw new Error("--script - and -i cannot both read stdin");
    const text = await readScript(script);
    return { ...(interpreter ? { command: interpreter } : interpreterOf(text)), script: text, scriptArgs: argv };
  }
  if (interpreter !== undefined) throw new Error("--interpreter needs --shell or --script");
  const [command, ...args] = originalBytes(argv);
  if (command === undefined) throw new Error("nothing to run: give -- PROGRAM ARG..., --shell STRING or --script FILE");
  return { command, args };
}

/** Node decodes its arguments as UTF-8, which spoils a file name that is not. Linux still has the bytes. */
function originalBytes(argv: string[]): (string | Uint8Array)[] {
  if (process.platform !== "linux" || !argv.some((arg) => arg.includes("\uFFFD"))) return argv;
  const words = readFileSync("/proc/self/cmdline", "latin1").split("\0").slice(0, -1);
  return words.slice(-argv.length).map((word) => Buffer.from(word, "latin1"));
}

/** The file's bytes, less a byte-order mark and, if its first line ends that way, the CR of each CR LF. */
async function readScript(path: string): Promise<Buffer> {
  const limit = DEFAULT_LIMITS.maxScriptBytes;
  const bytes = await buffer(createReadStream(path, { fd: path === "-" ? 0 : undefined, end: limit })).catch(
    (cause) => {
      throw new Error(`cannot read script ${path}: ${cause.message}`, { cause });
    },
  );
  if (bytes.length > limit)
    throw new Error(`script ${path} is over ${limit} bytes: copy it to the guest and run it there`);
  // latin1 maps each byte to one character and back, so a binary payload passes unharmed.
  const text = bytes.toString("latin1").replace(/^\xef\xbb\xbf/, "");
  if (/^(\xff\xfe|\xfe\xff|[^\n]*\0)/.test(text))
    throw new Error(`script ${path} is UTF-16 or binary: save it as UTF-8`);
  return Buffer.from(/^[^\n]*\r\n/.test(text) ? text.replaceAll("\r\n", "\n") : text, "latin1");
}

/** Reads a #! line as Linux does: a path, and the rest as one argument. */
function interpreterOf(script: Buffer): Pick<Script, "command" | "args"> {
  const [, command, argument] = /^#![ \t]*(\S+)[ \t]*(.*?)[ \t]*(\n|$)/.exec(script.toString("utf8", 0, 256)) ?? [];
  return { command, args: argument ? [argument] : [] };
}
