import { type Command, InvalidArgumentError, Option } from "commander";
import { type DetachKeyOptions, detachKeyOption } from "../attachment/detach-key.ts";
import { variableIsText } from "../original-bytes.ts";
import { collect, collectPair, parseCount, parseDecimal, parseSize, parseTimeLimit } from "../values.ts";
import type { ReadinessOptions } from "./readiness.ts";
import { collectUlimit, type Ulimits } from "./ulimit.ts";

/**
 * Two streams of this size still fit in one JavaScript string, even if every byte becomes a six-character JSON escape.
 */
const MAX_JSON_BYTES = 32 << 20;

/** What `exec` and `shell` have in common. */
export interface StartOptions extends DetachKeyOptions {
  cwd?: string;
  env?: Record<string, string>;
  envFile?: string[];
  user?: string;
  timeout?: number;
  name?: string;
  id?: string;
  label?: Record<string, string>;
  memory?: number;
  pids?: number;
  cpus?: number;
  ulimit?: Ulimits;
  retain?: number;
}

export interface RunOptions extends StartOptions, ReadinessOptions {
  session?: string;
  shell?: string;
  script?: string;
  interpreter?: string;
  login?: boolean;
  interactive?: boolean;
  tty?: boolean;
  mergeStderr?: boolean;
  afterExit?: "leave" | "follow" | "kill";
  detach?: boolean;
  json?: boolean;
  base64?: boolean;
  maxOutput?: number;
  /** Set by `vm run`: the guest ends with the program, so its log cannot be read afterwards. */
  guestEndsToo?: boolean;
}

export function addStartOptions(command: Command): Command {
  return command
    .option("--cwd <dir>", "a directory in the guest, absolute or under ~ (default: the workspace)")
    .option("-e, --env <name=value>", "set a variable; a name alone copies it from here (repeatable)", collectVariable)
    .option("--env-file <file>", "set the variables of a file, under those of --env (repeatable)", collect)
    .option("-u, --user <user>", "a name or uid, with an optional :group")
    .option(
      "--timeout <duration>",
      "stop the whole tree after this long, and exit with 124 (default: none)",
      parseTimeLimit,
    )
    .option("--name <name>", "a handle for the other verbs, which is free again once it has ended")
    .option("--id <id>", "choose its id; the same id and command never run twice")
    .option("--label <key=value>", "label it, for ps --label (repeatable)", collectPair)
    .option("--memory <size>", "limit the memory of the whole tree, such as 256M", parseSize)
    .option("--pids <count>", "limit its processes and threads", parseCount)
    .option("--cpus <cores>", "limit its CPU time, such as 0.5", parseDecimal)
    .option(
      "--ulimit <name=soft[:hard]>",
      "set a limit of each process, such as nofile=4096 (repeatable)",
      collectUlimit,
    )
    .option(
      "--retain <size>",
      "how much output stays readable (default: 16M with --detach or --id, else 2M)",
      parseSize,
    )
    .addOption(detachKeyOption());
}

/** Adds the program and all the options of `exec` but those of the connection. */
export function addRunOptions(command: Command): Command {
  command
    .usage("[options] (-- <program> [args...] | --shell <string> | --script <file> [-- args...])")
    .argument("[program...]", "the program and its arguments, which reach it unchanged")
    .passThroughOptions()
    .addOption(new Option("--shell <string>", "run it with /bin/sh -lc").conflicts("script"))
    .option("--script <file>", "run a local file (- for stdin) with its #! interpreter, or /bin/sh")
    .option("--interpreter <program>", "use this one for --shell or --script")
    .option("--no-login", "with --shell, skip the login profiles")
    .option("-i, --interactive", "forward stdin; otherwise the program reads none")
    .option("-t, --tty", "give the program a terminal");
  return addStartOptions(command)
    .option("--merge-stderr", "send stderr down stdout, in true order")
    .addOption(
      new Option("--after-exit <action>", "what becomes of children that outlive the program (default: leave)").choices(
        ["leave", "follow", "kill"],
      ),
    )
    .option("-d, --detach", "start it in the background and print its id")
    .option("--json", "print the record, with stdout, stderr and truncated, when it ends")
    .addOption(new Option("--base64", "--json, with the output as base64 and not as text").implies({ json: true }))
    .addOption(
      new Option(
        "--max-output <size>",
        "with --json, keep this much of each stream: its head and its tail (default: 16M)",
      ).argParser(parseMaxOutput),
    );
}

function collectVariable(text: string, earlier?: Record<string, string>): Record<string, string> {
  if (text.includes("=")) return collectPair(text, earlier);
  const value = process.env[text];
  if (value === undefined) throw new InvalidArgumentError("Give it as NAME=value: no such variable is set here.");
  if (!variableIsText(text))
    throw new InvalidArgumentError("Its value is not UTF-8 text, which a variable must be: encode it, as with base64.");
  return { ...earlier, [text]: value };
}

function parseMaxOutput(text: string): number {
  const bytes = parseSize(text);
  if (bytes < 2 || bytes > MAX_JSON_BYTES) throw new InvalidArgumentError("Give 2 to 32M; for more, leave out --json.");
  return bytes;
}
