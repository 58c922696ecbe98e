// The client's errors begin with the name of the option at fault, such as `timeoutMs`. The user typed a flag, such as
// `--timeout`, so this file rewrites the message to name the flag.
import type { Command } from "commander";

/** For each option of the client, the flags that can set it. No verb has more than one flag of an entry. */
const FLAGS = new Map(
  Object.entries({
    cursor: ["--cursor"],
    cwd: ["--cwd"],
    env: ["--env"],
    id: ["--id"],
    killGraceMs: ["--grace"],
    labels: ["--label"],
    "limits.cpus": ["--cpus"],
    "limits.memoryBytes": ["--memory"],
    "limits.pids": ["--pids"],
    "limits.rlimits": ["--ulimit"],
    mode: ["--mode"],
    name: ["--name", "--close"],
    pattern: ["--wait-output"],
    port: ["--wait-port"],
    "port.host": ["--wait-port"],
    retainBytes: ["--retain"],
    script: ["--script"],
    session: ["--session"],
    shell: ["--interpreter"],
    signal: ["--signal"],
    timeoutMs: ["--timeout"],
    user: ["--user"],
  }),
);

/**
 * If the error begins with an option of the client, and the user set that option with a flag of `verb`, names the flag.
 */
export function withFlagNames(error: unknown, verb: Command | undefined): unknown {
  if (!(error instanceof Error && verb && (error as { detail?: { field?: string } }).detail?.field)) return error;
  const wasGiven = (flag: string): boolean =>
    verb.options.some((option) => option.long === flag && verb.getOptionValueSource(option.attributeName()) === "cli");
  error.message = error.message.replace(/^\S+/, (option) => FLAGS.get(option)?.find(wasGiven) ?? option);
  return error;
}
