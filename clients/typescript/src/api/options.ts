import type { StatusName } from "@guestwire/protocol";
import type { VMError } from "../error.ts";
import type { OutputGap } from "./records.ts";

export interface CallOptions {
  /** Gives up the call, which rejects with `ABORTED`. */
  signal?: AbortSignal;
}

export type ConnectionEvent = { state: "lost"; error: VMError } | { state: "restored" };

export interface ConnectOptions extends CallOptions {
  /** The bearer token, for an agent that has one. */
  token?: string;
  /** For `https:`, the PEM certificates to trust in place of the system's. */
  ca?: string | Uint8Array;
  /** How long to keep trying, for a guest that is booting. 0 tries once. Default 30 s. */
  waitMs?: number;
  /** How long calls wait for a lost connection to come back. 0 never redials for them. Default 2 minutes. */
  reconnectMs?: number;
  /** How long a connection may be silent before it counts as dead. Default 45 s. */
  silenceMs?: number;
  /** Told when calls lose their connection, and when it is back. */
  onConnection?: (event: ConnectionEvent) => void;
  /** The last step of `dispose`, also if the guest no longer answers. Whoever booted the guest ends it here. */
  onDispose?: () => void | Promise<void>;
}

/** A limit that the guest cannot enforce is `UNSUPPORTED`, never ignored. */
export interface ResourceLimits {
  memoryBytes?: number;
  pids?: number;
  cpus?: number;
  /** By the name after RLIMIT_, in lower case. One number sets both limits, and Infinity is unlimited. */
  rlimits?: Record<string, number | { soft: number; hard: number }>;
}

/** A program and its arguments, which reach it unchanged. Bytes are for names that are not UTF-8. */
export interface Program {
  command: string | Uint8Array;
  args?: readonly (string | Uint8Array)[];
  /**
   * Says that `command` is a shell, and `args` is "-c" or "-lc" and then the text to run. The text may then be as
   * long as a script, and a PATH in `env` outlasts the login profile. With a `script` and the one argument
   * "-l", it keeps the PATH in the same way.
   */
  shellText?: boolean;
}

/** A script, run as `command args... FILE scriptArgs...` from a private file, so that stdin stays free. */
export interface Script {
  script: string | Uint8Array;
  scriptArgs?: readonly string[];
  /** Default: /bin/sh. */
  command?: Program["command"];
  args?: Program["args"];
}

/** What every way of starting a program takes. */
export interface StartSettings {
  /** Absolute. Default: the workspace. */
  cwd?: string | Uint8Array;
  /** A variable whose value is undefined is left out. */
  env?: Readonly<Record<string, string | undefined>>;
  /** A name or uid, with an optional ":group". */
  user?: string;
  /** A handle that every call takes in place of the id. It is free again once this execution has ended. */
  name?: string;
  /** The same id and command never run twice. Default: a random one. */
  id?: string;
  /** Says that `id` was made up at random, so the guest need not remember it until it reboots. */
  generatedId?: boolean;
  /** The `info.instanceId` under which `id` was first used, when another process repeats a start. */
  instanceId?: string;
  labels?: Readonly<Record<string, string>>;
  /** A deadline in the guest. Infinity is none. Default: 10 minutes for `exec`, and otherwise none. */
  timeoutMs?: number;
  /** From SIGTERM to SIGKILL when it is stopped. Default 2 s. */
  killGraceMs?: number;
  /** What becomes of children that outlive the program. Default: "follow" for `spawn`, and otherwise "leave". */
  afterExit?: "leave" | "follow" | "kill";
  /** Sends stderr down stdout's pipe, so that their order is true. */
  mergeStderr?: boolean;
  limits?: ResourceLimits;
  /** How long this caller may be gone before the execution is stopped. Infinity is never. Default 5 minutes. */
  abandonAfterMs?: number;
}

/** Runs a command or a shell's line in a session, whose shell it then uses. `cwd` and `env` hold for it alone. */
export interface InSession {
  /** The name of a session that is open. */
  session?: string;
  /** As after "&" in a shell: it sees the session, and changes nothing in it. */
  background?: boolean;
}

/** Gets output as text, in pieces that never split a character. If it returns a promise, the next piece waits for that. */
export type OutputCallback = (text: string) => unknown;

export interface ExecSettings extends StartSettings {
  /** All of the input. Default: none. */
  stdin?: string | Uint8Array;
  /** For both streams together. Default 1 MiB. */
  maxOutputBytes?: number;
  /** Past `maxOutputBytes`: "stop" (the default) rejects, and "truncate" runs on and keeps the head and the tail. */
  onOverflow?: "stop" | "truncate";
  /** Told of output as it comes. A slow one holds the program back. One that throws stops it, and the call rejects with that. */
  onStdout?: OutputCallback;
  onStderr?: OutputCallback;
  /** Stops the whole tree. The call rejects with `ABORTED` once that is done. */
  signal?: AbortSignal;
}

export type ExecOptions = ExecSettings & InSession & (Program | Script);

export interface ShellOptions extends ExecSettings, InSession {
  /** Default: /bin/sh. */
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
  /** With "manual", the guest keeps output until `ack` is called for it. Default: "auto". */
  ack?: "auto" | "manual";
  /** Lets the byte streams go on past a gap. Without it, a gap fails them with `EXPIRED`. */
  onGap?: (gap: OutputGap) => void;
}

export interface StreamSettings extends StartSettings, ReadSettings {
  /** Has no owner: it never blocks, needs no reader, and outlives `dispose`. */
  detached?: boolean;
  /** Whoever knows this key can resume as the owner. Default: a random one. */
  ownerKey?: string;
  /** How much of the newest output stays readable as history. Default: 16 MiB if detached or given an id, or 2 MiB. */
  retainBytes?: number;
  /** Cancels only the start. */
  signal?: AbortSignal;
}

export interface SpawnSettings extends StreamSettings {
  /** True (the default) keeps input open for `child.stdin`. False gives none, and text or bytes are all of it. */
  stdin?: boolean | string | Uint8Array;
}

export type SpawnOptions = SpawnSettings & InSession & (Program | Script);

export interface SpawnShellOptions extends SpawnSettings, Pick<ShellOptions, "shell" | "login">, InSession {}

export interface AttachOptions extends ReadSettings, CallOptions {
  /** Where in the log to begin. Default 0. */
  cursor?: number;
  /** `cursor` is that of an event which was received. If a restore has undone that output, the stream is `INTERRUPTED`. */
  resumes?: boolean;
  /** The owner's key resumes as that owner. Default: a random one, which can own a detached execution. */
  ownerKey?: string;
  /** Observes: slows nobody, cannot write, and gets a gap if it falls behind. */
  readOnly?: boolean;
  /** Replaces another owner. */
  takeover?: boolean;
  /** The instance under which it was started: an id that was lost is then `INTERRUPTED`, not `NOT_FOUND`. */
  instanceId?: string;
}

/**
 * With an `id` and no `command` or `script`, this reattaches. Otherwise it starts a terminal, by default with
 * the user's login shell. A reattach with no `cursor` to a running terminal begins with a drawing of its screen.
 */
export interface TerminalOptions
  extends StreamSettings,
    AttachOptions,
    InSession,
    Partial<Script>,
    Pick<Program, "shellText"> {
  /** Default 80 by 24, or on a reattach the size that it has. With `readOnly`, the size to draw the screen for. */
  cols?: number;
  rows?: number;
  /** The value of TERM. Default: "xterm-256color". */
  term?: string;
}

export interface ReadyOptions extends CallOptions {
  /** After this long, rejects with `TIMED_OUT`. The program runs on. Infinity is no limit. Default 30 s. */
  timeoutMs?: number;
}

export interface WaitForOutputOptions extends ReadyOptions {
  /** Lines that had ended before this place in the log do not count. Default 0. */
  cursor?: number;
}

export interface LinesOptions {
  /** Default: both, in the order in which their lines end. */
  stream?: "stdout" | "stderr";
  /** A longer line is `QUOTA_EXCEEDED`. Default: 16 Mi characters. */
  maxLineLength?: number;
}

export interface KillOptions extends CallOptions {
  /** Default: "process". */
  scope?: "process" | "process-group" | "tree";
}

export interface CancelOptions extends CallOptions {
  /** Default: the start's. */
  killGraceMs?: number;
  /** False answers at once, and not when the stop is over. */
  wait?: boolean;
}

export interface ListOptions extends CallOptions {
  /** Any of these. Default: all. */
  statuses?: readonly StatusName[];
  /** All of these. */
  labels?: Readonly<Record<string, string>>;
}

export interface WaitOptions extends CallOptions {
  /** After this long, resolves with the record as it is. Default: no limit. */
  waitMs?: number;
  /** Resolves at the exit, though children may still hold the output open. */
  untilExit?: boolean;
}

export interface ReadOutputOptions extends CallOptions {
  /** Default 0. */
  cursor?: number;
  /** Default 1 MiB; 4 MiB at most. */
  maxBytes?: number;
  /** How long to wait for output or the end. Default 30 s. */
  waitMs?: number;
  /** With the owner's key, the call also acknowledges the log up to `cursor`. */
  ownerKey?: string;
}

/** What is absent stays as it is. */
export interface DefaultsChange {
  /** Null removes a variable. */
  env?: Readonly<Record<string, string | null>>;
  /** For both, "" returns to what the agent was started with. */
  user?: string;
  workspace?: string;
  /** When everything is stopped and nothing more starts. Null is never. */
  expiresAt?: Date | null;
  /** The same, counted from now. Infinity is never. */
  expiresInMs?: number;
}

export interface RestoredOptions extends CallOptions {
  /** Sets the guest's wall clock. */
  clock?: Date;
  /** The token that every later call needs. This client switches to it. */
  token?: string;
  defaults?: DefaultsChange;
}
