// The client's errors begin with the name of one of its options. Whoever typed a flag should read of that flag.
import type { Command } from "commander";

/** For each option of the client, the flags that can set it. A verb has one of them at most. */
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

/** Renames the option in an error that blames one, if `verb` was given the flag for it. */
export function withFlagNames(error: unknown, verb: Command | undefined): unknown {
  if (!(error instanceof Error && verb && (error as { detail?: { field?: string } }).detail?.field)) return error;
  const wasGiven = (flag: string): boolean =>
    verb.options.some((option) => option.long === flag && verb.getOptionValueSource(option.attributeName()) === "cli");
  error.message = error.message.replace(/^\S+/, (option) => FLAGS.get(option)?.find(wasGiven) ?? option);
  return error;
}
