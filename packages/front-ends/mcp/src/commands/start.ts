// The inputs that env_exec and env_start share, and the start itself.
import { posix } from "node:path";
import type { InSession, Program, Script, StreamSettings, VM } from "@guestwire/client";
import * as z from "zod";
import { badInput, hasCode, type Shaped } from "../tools.ts";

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
  env: z.record(z.string(), z.string()).optional().describe("Environment variables for this command."),
  session: z
    .string()
    .min(1)
    .optional()
    .describe(
      "Any name, such as main. A command in a session begins with the directory, variables and functions that " +
        "env_exec left there. The shell is bash if the guest has it.",
    ),
};

export const TIMEOUT_SEC = z.number().positive().max(86_400);

export const NEW_SESSION_OUTPUT = {
  new_session: z.boolean().optional().describe("There was no such session, so the command began in a fresh one."),
};

type StartOptions = (Program | Script) & StreamSettings & InSession;

/** Starts a command with `launch`. If its session is not open, opens that first. */
export async function start<Handle>(
  vm: VM,
  input: Shaped<typeof COMMAND_INPUT>,
  { user, signal }: { user: string | undefined; signal: AbortSignal },
  launch: (options: StartOptions) => Promise<Handle>,
): Promise<{ handle: Handle; newSession: boolean }> {
  const { cwd, env, session } = input;
  const options: StartOptions = {
    ...programOf(input),
    cwd: cwd && posix.resolve(vm.info.defaults.workspace, await vm.files.expandHome(cwd, { user, signal })),
    env,
    session,
    user,
    afterExit: "leave",
    // The model may page through any command's output later, so an owned one retains as much as a detached one.
    retainBytes: Math.min(vm.info.limits.detachedRetainBytes, vm.info.limits.maxRetainBytes) || undefined,
    labels: { origin: "mcp" },
    signal,
  };
  try {
    return { handle: await launch(options), newSession: false };
  } catch (error) {
    if (session === undefined || !hasCode(error, "NOT_FOUND") || error.detail.started !== "no") throw error;
  }
  await vm.session({ name: session, user, signal });
  return { handle: await launch(options), newSession: true };
}

function programOf({ command, script, shell, session }: Shaped<typeof COMMAND_INPUT>): Program | Script {
  const text = command ?? script;
  if (text === undefined || (command !== undefined && script !== undefined))
    throw badInput("give exactly one of command and script");
  // A shell would read the whole text as one line. After a leading "#" it would run nothing and report success.
  if (/^#[^\n]*\r[^\r\n]|^[^\n]*\r$/.test(text))
    throw badInput("its lines end with CR alone, which a shell does not take for a line end: end them with LF");
  if (session !== undefined && shell !== undefined)
    throw badInput("a session has its own shell: leave out shell, and call the interpreter in the command");
  if (script !== undefined && session === undefined) return { command: shell ?? "/bin/sh", script };
  return { command: shell ?? "/bin/sh", args: ["-lc", text], shellText: true };
}
