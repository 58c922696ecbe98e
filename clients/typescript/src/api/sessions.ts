import type { Child } from "./handles.ts";
import type { CallOptions, ExecSettings, SpawnSettings } from "./options.ts";
import type { ExecResult } from "./records.ts";

/**
 * Options for `vm.session`. If a session with this name is already open, the call joins it unchanged, and `cwd`, `env`
 * and `login` have no effect.
 */
export interface SessionOptions extends CallOptions {
  /** The session's name. Default: a random name, in which case `dispose` closes the session. */
  name?: string;
  /** The user that runs every line: a name or uid, with an optional ":group". */
  user?: string;
  /**
   * A POSIX shell. Default: bash if the guest has it, and otherwise /bin/sh. Only bash keeps functions between lines.
   */
  shell?: string;
  /** The working directory of the first line, as an absolute path. Default: the workspace. */
  cwd?: string;
  /** The exported variables that the session starts with. A variable whose value is undefined is left out. */
  env?: Readonly<Record<string, string | undefined>>;
  /** Whether each line's shell reads the login profiles. Default: true. */
  login?: boolean;
}

/**
 * Carries a shell's directory, variables and functions from one line to the next. Each line is an execution of its own.
 * Disposing closes a session that was given no name, and leaves a named one open.
 */
export interface Session extends AsyncDisposable {
  readonly name: string;
  readonly shell: string;
  /** Runs a shell line to its end, like `vm.execShell`. The options `cwd` and `env` apply only to this line. */
  run(line: string, options?: ExecSettings): Promise<ExecResult>;
  /** Starts a shell line in the background. The line sees the session's state, but cannot change it. */
  spawn(line: string, options?: SpawnSettings): Promise<Child>;
  /** Closes the session and discards its state. Lines that are still running continue. */
  close(options?: CallOptions): Promise<void>;
}

export interface SessionInfo {
  name: string;
  /** The user that runs the lines. It is empty if they run as the agent's own user. */
  user: string;
  shell: string;
  /** The working directory of the next line. */
  cwd: string;
  /** When the session was opened, in ISO 8601 format, by the guest's clock. */
  createdAt: string | null;
  /** When the session's most recent line started. */
  usedAt: string | null;
}
