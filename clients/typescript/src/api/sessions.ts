import type { CallOptions, ExecSettings, SpawnSettings } from "./options.ts";
import type { ExecResult } from "./records.ts";
import type { Child } from "./vm.ts";

/** If a session of this name is open, it is joined as it is: `cwd`, `env` and `login` are only for a new one. */
export interface SessionOptions extends CallOptions {
  /** Default: a random one, and `dispose` then closes the session. */
  name?: string;
  /** Who runs every line: a name or uid, with an optional ":group". */
  user?: string;
  /** A POSIX shell. Default: bash if the guest has it, and otherwise /bin/sh. Only bash carries functions over. */
  shell?: string;
  /** Where the first line begins. Absolute. Default: the workspace. */
  cwd?: string;
  /** The exported variables that it begins with. One whose value is undefined is left out. */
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
  /** Runs a line to its end, as `execShell` does. `cwd` and `env` hold for this line alone. */
  run(line: string, options?: ExecSettings): Promise<ExecResult>;
  /** Starts a line in the background: it sees the session, and changes nothing in it. */
  spawn(line: string, options?: SpawnSettings): Promise<Child>;
  /** Makes the guest forget the session. Its lines that are running go on. */
  close(options?: CallOptions): Promise<void>;
}

export interface SessionInfo {
  name: string;
  /** Empty for the agent's own. */
  user: string;
  shell: string;
  /** Where the next line begins. */
  cwd: string;
  /** ISO 8601, by the guest's clock. */
  createdAt: string | null;
  /** When its last line began. */
  usedAt: string | null;
}
