// What the tools that run commands share: how one is asked for, and how its ending is told.
import { posix } from "node:path";
import type { ExecutionRecord, Program, Script, VM } from "@guestwire/client";
import * as z from "zod";
import { badInput } from "./tools.ts";

export const COMMAND_INPUT = {
  command: z.string().optional().describe("A shell command line, run as `SHELL -lc COMMAND`. Give this or `script`."),
  script: z
    .string()
    .optional()
    .describe("A whole script, passed to the shell verbatim as a file, so that it needs no quoting."),
  shell: z.string().min(1).optional().describe("The shell, or for a script any interpreter. Default /bin/sh."),
  cwd: z
    .string()
    .optional()
    .describe("The working directory. Default, and base of a relative path: the guest's workspace."),
};

export const TIMEOUT_SEC = z.number().positive().max(86_400);

export const ENDING_OUTPUT = {
  status: z.string().describe("running, exited, timed_out, cancelled or interrupted, among others."),
  exit_code: z.number().int().nullable().describe("128+n for signal n. Null unless the status is exited."),
  signal: z.string().optional().describe("The signal that ended the program."),
  killed: z
    .array(z.object({ pid: z.number(), name: z.string() }))
    .optional()
    .describe("The processes that a stop ended."),
};

type Ending = z.output<z.ZodObject<typeof ENDING_OUTPUT>>;

export async function startOptions(
  vm: VM,
  { command, script, shell = "/bin/sh", cwd }: z.output<z.ZodObject<typeof COMMAND_INPUT>>,
  signal: AbortSignal,
): Promise<(Program | Script) & { cwd?: string; mergeStderr: true; shellText?: true }> {
  // A shell would take all of it for one line, and after a leading "#" it would run nothing and report success.
  if (/^#[^\n]*\r[^\r\n]|^[^\n]*\r$/.test(script ?? command ?? ""))
    throw badInput("its lines end with CR alone, which a shell does not take for a line end: end them with LF");
  const settings = {
    command: shell,
    cwd: cwd && posix.resolve(vm.info.defaults.workspace, await vm.files.expandHome(cwd, { signal })),
    mergeStderr: true,
  } as const;
  if (command !== undefined && script === undefined) return { ...settings, args: ["-lc", command], shellText: true };
  if (script !== undefined && command === undefined) return { ...settings, script };
  throw badInput("give exactly one of command and script");
}

export function endingOf({ status, exit, cause, killed }: ExecutionRecord): Ending {
  const signaled = exit?.kind === "signaled" ? exit : undefined;
  const code = exit?.kind === "exited" ? exit.code : signaled && 128 + signaled.signalNumber;
  return {
    status,
    // A program that is stopped may exit with 0, which must not read as success.
    exit_code: status === "exited" && cause !== "unknown" ? (code ?? null) : null,
    ...(signaled && { signal: signaled.signal ?? `SIG${signaled.signalNumber}` }),
    ...(killed.length > 0 && { killed }),
  };
}

/** The agent gave up on a child that had output of the program still to pass on. That loss shows in no cut or gap. */
export function hasStuckChild({ truncated, outputLeftOpen, retainedFrom }: ExecutionRecord): boolean {
  return truncated && outputLeftOpen && retainedFrom === 0;
}

export function endingText(record: ExecutionRecord): string {
  const { status, exit_code, signal } = endingOf(record);
  const names = (processes: ExecutionRecord["killed"]): string =>
    processes
      .slice(0, 20)
      .map(({ pid, name }) => `${name} (pid ${pid})`)
      .join(", ") + (processes.length > 20 ? ` and ${processes.length - 20} more` : "");
  return [
    exit_code === null ? status.replace("_", " ") : `exit code ${exit_code}`,
    exit_code !== null && signal,
    record.cause === "out_of_memory" && "out of memory",
    record.cause === "unknown" && "stopped for a reason that only a newer guestwire knows",
    status === "interrupted" && "the agent died, so the exit is unknown and output may be missing",
    hasStuckChild(record) && "output is missing, since a child was stuck before it had passed it on",
    record.killed.length > 0 && `killed ${names(record.killed)}`,
    record.survivors.length > 0 && `could not kill ${names(record.survivors)}`,
  ]
    .filter(Boolean)
    .join("; ");
}

export const LATER_OUTPUT = {
  output_left_open: z.boolean().optional().describe("Children are still running, and env_read gives what they print."),
  filter_left_running: z.boolean().optional().describe("One of them reads a pipe, and may be holding output back."),
};

/** What a model must know of the children that a command left running with its output open. Empty if there are none. */
export function laterOutputText({ id, outputLeftOpen, filterLeftRunning }: ExecutionRecord, cursor: number): string {
  if (!outputLeftOpen) return "";
  const filter = filterLeftRunning ? ", and one that reads a pipe may be holding output back" : "";
  return `; children were left running${filter}: env_read with id ${id} and cursor ${cursor} gives what they print`;
}

/** Puts a note on a line of its own after the output. */
export function withNote(output: string, note: string): string {
  return `${output}${output === "" || output.endsWith("\n") ? "" : "\n"}[${note}]`;
}
