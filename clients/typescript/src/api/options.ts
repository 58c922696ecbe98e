import type { StatusName } from "@guestwire/protocol";
import type { VMError } from "../error.ts";
import type { OutputGap } from "./records.ts";

export interface CallOptions {
  /** Aborts the call, which then rejects with `ABORTED`. */
  signal?: AbortSignal;
}

export interface FileOptions extends CallOptions {
  /**
   * The user whose permissions apply to the call: a name or uid, with an optional ":group". Default: the user that
   * commands run as.
   */
  user?: string;
}

export type ConnectionEvent = { state: "lost"; error: VMError } | { state: "restored" };

export interface ConnectOptions extends CallOptions {
  /** The bearer token, if the agent requires one. */
  token?: string;
  /** The PEM certificates to trust for an `https:` target, instead of the system's. */
  ca?: string | Uint8Array;
  /** How long to keep trying to connect, since the guest may still be booting. 0 tries once. Default 30 s. */
  waitMs?: number;
  /** How long calls wait for a lost connection to come back. With 0, they fail at once. Default 2 minutes. */
  reconnectMs?: number;
  /** How long a connection may be silent before it counts as dead. Default 45 s. */
  silenceMs?: number;
  /** Called when calls lose their connection, and again when the connection is restored. */
  onConnection?: (event: ConnectionEvent) => void;
  /** Called as the last step of `dispose`, even if the guest does not answer. If you booted the VM, stop it here. */
  onDispose?: () => void | Promise<void>;
}

/** Limits on the resources of an execution. If the guest cannot enforce one, the start rejects with `UNSUPPORTED`. */
export interface ResourceLimits {
  /** The maximum memory of all the execution's processes together. */
  memoryBytes?: number;
  /** The maximum number of processes and threads. */
  pids?: number;
  /** The maximum CPU time, in CPUs. It may be a fraction, such as 0.5. */
  cpus?: number;
  /**
   * Per-process limits, keyed by the lower-case name after `RLIMIT_`, as in `{ nofile: 64 }`. A single number sets both
   * the soft and the hard limit. Infinity means unlimited.
   */
  rlimits?: Record<string, number | { soft: number; hard: number }>;
}

/** A program and its arguments, which are passed unchanged with no shell. Use bytes for values that are not UTF-8. */
export interface Program {
  command: string | Uint8Array;
  args?: readonly (string | Uint8Array)[];
  /**
   * Declares that `command` is a shell and that `args` is "-c" or "-lc" followed by the text to run. The text may then
   * be as long as a script, and a PATH given in `env` is restored after the login profile has run. With a `script` and
   * the single argument "-l", this option restores the PATH in the same way.
   */
  shellText?: boolean;
}

/** A script to run as `command args... FILE scriptArgs...`. FILE is a private file, so stdin stays free for input. */
export interface Script {
  script: string | Uint8Array;
  scriptArgs?: readonly string[];
  /** The interpreter. Default: /bin/sh. */
  command?: Program["command"];
  args?: Program["args"];
}

/** The options shared by every method that starts a program. One run of a program is called an execution. */
export interface StartSettings {
  /** The working directory, as an absolute path. Default: the workspace. */
  cwd?: string | Uint8Array;
  /** Environment variables to add to the default environment. A variable whose value is undefined is left out. */
  env?: Readonly<Record<string, string | undefined>>;
  /** The user to run as: a name or uid, with an optional ":group". */
  user?: string;
  /** A name that every call accepts in place of the id. It can be reused once this execution has ended. */
  name?: string;
  /**
   * The id of the execution. It makes the start idempotent: repeating a start with the same id and command joins the
   * first execution instead of running the command again. Default: a random id.
   */
  id?: string;
  /** Declares that `id` was generated at random, so the agent does not have to remember it until the guest reboots. */
  generatedId?: boolean;
  /**
   * When you repeat another process's start, the `info.instanceId` under which `id` was first used. If the agent may
   * have forgotten the first start since then, the call rejects instead of running the command twice.
   */
  instanceId?: string;
  /** Your own key-value pairs, by which `executions.list` can filter. */
  labels?: Readonly<Record<string, string>>;
  /**
   * How long the execution may run before the agent stops it. Infinity means no deadline. Default: 10 minutes for
   * `exec`, and otherwise no deadline.
   */
  timeoutMs?: number;
  /** The time between SIGTERM and SIGKILL when the execution is stopped. Default 2 s. */
  killGraceMs?: number;
  /**
   * What happens to child processes that outlive the program: "leave" lets them run, "follow" keeps reading until they
   * close their output, and "kill" stops them. Default: "follow" for `spawn`, and otherwise "leave".
   */
  afterExit?: "leave" | "follow" | "kill";
  /** Sends stderr into the same pipe as stdout, which preserves the exact order of the two. */
  mergeStderr?: boolean;
  limits?: ResourceLimits;
  /**
   * How long this client may be disconnected before the agent stops the execution. Infinity means never. Default 5
   * minutes.
   */
  abandonAfterMs?: number;
}

/**
 * Options for running a command or a shell line in a session, with that session's shell. `cwd` and `env` then apply
 * only to this one command.
 */
export interface InSession {
  /** The name of an open session. */
  session?: string;
  /** Runs the command as if it ended in "&": it sees the session's state, but cannot change it. */
  background?: boolean;
}

/**
 * Receives output as text, in pieces that never split a character. If the callback returns a promise, the next piece
 * waits until that promise settles.
 */
export type OutputCallback = (text: string) => unknown;

export interface ExecSettings extends StartSettings {
  /** The program's entire standard input. Default: no input. */
  stdin?: string | Uint8Array;
  /** The limit on stdout and stderr together. `onOverflow` says what happens beyond it. Default 1 MiB. */
  maxOutputBytes?: number;
  /**
   * What to do when the output exceeds `maxOutputBytes`. "stop" (the default) stops the program and rejects with
   * `QUOTA_EXCEEDED`. "truncate" lets the program run on, and keeps the beginning and the end of each stream.
   */
  onOverflow?: "stop" | "truncate";
  /**
   * Called with stdout as it arrives. A slow callback applies backpressure to the program. If the callback throws, the
   * program is stopped and the call rejects with that error.
   */
  onStdout?: OutputCallback;
  /** Called with stderr as it arrives, under the same rules as `onStdout`. */
  onStderr?: OutputCallback;
  /** Stops the program and all its descendants. The call rejects with `ABORTED` once they have been stopped. */
  signal?: AbortSignal;
}

export type ExecOptions = ExecSettings & InSession & (Program | Script);

export interface ShellOptions extends ExecSettings, InSession {
  /** The shell that runs the line. Default: /bin/sh. */
  shell?: string;
  /** Whether the shell reads the login profiles. Default: true. */
  login?: boolean;
}

export interface ScriptOptions extends ExecSettings {
  /** The interpreter. Default: /bin/sh. */
  shell?: string;
  /** Passes the interpreter `-l`. Default: false. */
  login?: boolean;
  /** The script's own arguments. */
  args?: readonly string[];
}

export interface ReadSettings {
  /**
   * When output is acknowledged, which lets the agent discard it. With "manual", the agent keeps output until you call
   * `ack` for it, so it can be read again after your process crashes. Default: "auto".
   */
  ack?: "auto" | "manual";
  /**
   * Called when some output is missing because the agent no longer has it. `stdout` and `stderr` then continue after
   * the gap. Without this callback, a gap fails both streams with `EXPIRED`.
   */
  onGap?: (gap: OutputGap) => void;
}

export interface StreamSettings extends StartSettings, ReadSettings {
  /** Starts the program with no owner. It never blocks on its output, needs no reader, and outlives `dispose`. */
  detached?: boolean;
  /**
   * The secret that identifies the owner: the one reader that controls the program's input and pace. Any client that
   * knows the key can attach as the owner. Default: a random key.
   */
  ownerKey?: string;
  /**
   * How much of the newest output the agent keeps for later readers. Default: 16 MiB if the execution is detached or
   * was given an `id`, and otherwise 2 MiB.
   */
  retainBytes?: number;
  /** Aborts the start. It has no effect once the program has started. */
  signal?: AbortSignal;
}

export interface SpawnSettings extends StreamSettings {
  /**
   * The program's input. True (the default) keeps it open for writes to `child.stdin`, and false gives no input. A
   * string or bytes are sent as the entire input.
   */
  stdin?: boolean | string | Uint8Array;
}

export type SpawnOptions = SpawnSettings & InSession & (Program | Script);

export interface SpawnShellOptions extends SpawnSettings, Pick<ShellOptions, "shell" | "login">, InSession {}

export interface AttachOptions extends ReadSettings, CallOptions {
  /** The position in the execution's output at which to start reading, as in an event's `cursor`. Default 0. */
  cursor?: number;
  /**
   * Declares that `cursor` comes from an event that you received earlier. If a snapshot restore has undone that output,
   * the stream then fails with `INTERRUPTED`.
   */
  resumes?: boolean;
  /**
   * Pass the owner's key to resume as that owner. Default: a random key, with which you can become the owner of a
   * detached execution.
   */
  ownerKey?: string;
  /**
   * Attaches as an observer, which cannot write input and never slows the program. An observer that falls behind gets a
   * gap in the output.
   */
  readOnly?: boolean;
  /** Takes ownership even if the execution has another owner. */
  takeover?: boolean;
  /**
   * The `info.instanceId` under which the execution was started. With it, an execution that the agent has lost rejects
   * with `INTERRUPTED` instead of `NOT_FOUND`.
   */
  instanceId?: string;
}

/**
 * Options for `vm.terminal`. With an `id` and no `command` or `script`, the call reattaches to that terminal. Otherwise
 * it starts a new terminal, which runs the user's login shell by default. When you reattach to a running terminal
 * without a `cursor`, the output begins with bytes that redraw its current screen.
 */
export interface TerminalOptions
  extends StreamSettings,
    AttachOptions,
    InSession,
    Partial<Script>,
    Pick<Program, "shellText"> {
  /**
   * The width in columns. Default: 80, or the current width when reattaching. With `readOnly`, it sets only the width
   * for which the screen is redrawn.
   */
  cols?: number;
  /** The height in rows, under the same rules as `cols`. Default 24. */
  rows?: number;
  /** The value of TERM. Default: "xterm-256color". */
  term?: string;
}

export interface ReadyOptions extends CallOptions {
  /**
   * How long to wait before rejecting with `TIMED_OUT`. The program keeps running. Infinity means no limit. Default 30
   * s.
   */
  timeoutMs?: number;
}

export interface WaitForOutputOptions extends ReadyOptions {
  /** Ignores the lines that ended before this position in the output. Default 0. */
  cursor?: number;
}

export interface LinesOptions {
  /** The stream to read. Default: both streams, in the order in which their lines end. */
  stream?: "stdout" | "stderr";
  /** The iteration fails with `QUOTA_EXCEEDED` at a line longer than this. Default: 16 Mi characters. */
  maxLineLength?: number;
}

export interface KillOptions extends CallOptions {
  /** Who gets the signal: the program alone (the default), its process group, or everything that it started. */
  scope?: "process" | "process-group" | "tree";
}

export interface CancelOptions extends CallOptions {
  /** The time between SIGTERM and SIGKILL. Default: the value that the execution was started with. */
  killGraceMs?: number;
  /** With false, the call resolves at once instead of waiting until the processes have stopped. Default: true. */
  wait?: boolean;
}

export interface ListOptions extends CallOptions {
  /** Lists only the executions that have one of these statuses. Default: every status. */
  statuses?: readonly StatusName[];
  /** Lists only the executions that have all of these labels. */
  labels?: Readonly<Record<string, string>>;
}

export interface WaitOptions extends CallOptions {
  /** After this long, the call resolves with the current record even if it is not final. Default: no limit. */
  waitMs?: number;
  /** Resolves as soon as the program exits, even if its children still hold the output open. */
  untilExit?: boolean;
}

export interface ReadOutputOptions extends CallOptions {
  /** The position in the output at which the page starts. Default 0. */
  cursor?: number;
  /** The maximum size of the page, up to 4 MiB. Default 1 MiB. */
  maxBytes?: number;
  /** How long to wait for new output, or for the execution to end. Default 30 s. */
  waitMs?: number;
  /** The owner's key. With it, the call also acknowledges the output before `cursor`, so the agent may discard that. */
  ownerKey?: string;
}

/** A change to the settings that new executions start with. A field that is left out keeps its current value. */
export interface DefaultsChange {
  /** Environment variables to set. A null value removes the variable. */
  env?: Readonly<Record<string, string | null>>;
  /** The default user. "" restores the user that the agent was started with. */
  user?: string;
  /** The default working directory. "" restores the workspace that the agent was started with. */
  workspace?: string;
  /** The time at which the agent stops every execution and refuses new ones. Null means never. */
  expiresAt?: Date | null;
  /** Like `expiresAt`, but counted from now. Infinity means never. */
  expiresInMs?: number;
}

export interface RestoredOptions extends CallOptions {
  /** Sets the guest's wall clock. */
  clock?: Date;
  /** A new bearer token, which every later call must present. This client switches to it. */
  token?: string;
  /** A change to the defaults, applied in the same step. */
  defaults?: DefaultsChange;
}
