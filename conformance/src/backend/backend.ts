// The tool-neutral interface for running commands, which every adapter implements. Cases that use only this interface
// can compare guestwire with tools that do not speak its protocol.
import type { Capability, ErrorCodeName, ErrorFacts, Execution, StatusName } from "@guestwire/protocol";

/**
 * The features that a tool may have, each with its description for reports. A backend of the protocol has them all,
 * unless it declares only "oneshot".
 */
export const FEATURES = {
  protocol: "the guestwire protocol",
  stream: "output while the program runs",
  "live-input": "input while the program runs",
  "exit-signal": "an ending by a signal, apart from an exit code",
  "start-error": "a failure to start, apart from an exit code",
  "start-detail": "the step and errno of a failure to start",
  cwd: "a working directory",
  env: "environment variables",
  timeout: "a deadline",
  grace: "a grace between SIGTERM and SIGKILL",
  signal: "sending a signal",
  cancel: "stopping a program",
  "merge-stderr": "one pipe for stdout and stderr",
} as const;

export type Feature = keyof typeof FEATURES;
export type Need = Feature | Capability;
export type Bytes = string | Uint8Array;
export type Scope = "process" | "process-group" | "tree";

/**
 * A command to run. Setting a field that the tool lacks makes the case unsupported, even if `needs` does not list it.
 */
export interface Command {
  command: string;
  args?: string[];
  cwd?: string;
  env?: Record<string, string>;
  user?: string;
  timeoutMs?: number;
  killGraceMs?: number;
  mergeStderr?: boolean;
}

export interface ExecCommand extends Command {
  stdin?: Bytes;
  /** How much output to expect. Only the protocol has such a limit, so other adapters ignore it. */
  maxOutputBytes?: number;
}

export interface SpawnCommand extends Command {
  openStdin?: boolean;
  terminal?: { cols: number; rows: number };
}

export type Exit = { code: number } | { signal: number };

export interface Ending {
  status: StatusName;
  exit: Exit | undefined;
  /** The final record, from a backend of the protocol. */
  record?: Execution;
}

export interface Result extends Ending {
  stdout: Buffer;
  stderr: Buffer;
}

export interface Chunk {
  stream: "stdout" | "stderr";
  data: Uint8Array;
}

/** A started program. Its output is pulled, so a case that stops calling `read` is a stalled reader. */
export interface Running {
  /** The execution's id. Empty unless the backend speaks the protocol. */
  readonly id: string;
  /** The next piece of output, or undefined at its end. */
  read(): Promise<Chunk | undefined>;
  /** Calls `listener` with each piece of output as it is read. */
  onOutput(listener: (chunk: Chunk) => void): void;
  /** Reads until stdout holds `text`, and returns all of stdout so far. */
  readUntil(text: string): Promise<string>;
  /** Reads to the end. The result holds all output, also what `read` has returned. */
  finish(): Promise<Result>;
  /** Resolves when all of `data` is accepted, or the program has closed its input. */
  write(data: Bytes): Promise<void>;
  endInput(): Promise<void>;
  /** Resolves to whether any process was signalled. */
  signal(signal: string | number, scope?: Scope): Promise<boolean>;
  /** Resolves when the stop is over. */
  cancel(): Promise<void>;
  resize(cols: number, rows: number): Promise<void>;
  hangUp(): Promise<void>;
}

/** Runs commands in a guest. Both methods reject with a BackendError if the tool refuses the command. */
export interface Backend {
  exec(command: ExecCommand): Promise<Result>;
  spawn(command: SpawnCommand): Promise<Running>;
}

/** A refusal or failure that the backend reported. */
export class BackendError extends Error {
  constructor(
    message: string,
    /** Undefined if the error carried no typed detail. */
    readonly code: ErrorCodeName | undefined,
    readonly facts: ErrorFacts = {},
    /** As the Connect protocol spells it, such as "not_found". */
    readonly rpcStatus?: string,
  ) {
    super(message);
  }
}

/** Ends a case as unsupported. */
export class Unsupported extends Error {}

/** Ends a case as unsupported because of the guest or the set-up. The case's rules may still apply to the backend. */
export class Untestable extends Unsupported {}
