import type {
  ErrorCodeName,
  ErrorFacts,
  LimitValues,
  LinuxSignal,
  StatusName,
  StopCauseName,
} from "@guestwire/protocol";

/**
 * The state of an execution. "unknown" stands for a status from a newer backend. It never means success, and `isFinal`
 * tells whether the execution is over.
 */
export type Status = StatusName | "unknown";
/** Why an execution was stopped. "unknown" stands for a cause from a newer backend. */
export type StopCause = StopCauseName | "unknown";

/** How a program ended, as reported by the kernel. For a real-time signal, `signal` is null. */
export type ProcessExit =
  { kind: "exited"; code: number } | { kind: "signaled"; signal: LinuxSignal | null; signalNumber: number };

export interface ProcessInfo {
  pid: number;
  name: string;
}

/**
 * The record of one run of a program, as plain JSON values. The run succeeded only if the status is `exited` and the
 * exit code is 0. `Execution` in execution.proto documents each field.
 */
export interface ExecutionRecord {
  id: string;
  name: string | null;
  /**
   * The name of the session in which it ran. In a session, `command` is the shell and the last of `args` is the line.
   */
  session: string | null;
  instanceId: string;
  status: Status;
  exit: ProcessExit | null;
  coreDumped: boolean;
  cause: StopCause | null;
  pid: number | null;
  command: string;
  args: string[];
  cwd: string;
  user: string;
  envNames: string[];
  /** True if `args` or `envNames` was too long for the record, which then holds only the beginning. */
  shortened: boolean;
  labels: Record<string, string>;
  terminal: { cols: number; rows: number } | null;
  /** When the execution was created, in ISO 8601 format, by the guest's clock. */
  createdAt: string | null;
  finishedAt: string | null;
  usage: { wallMs: number; userCpuMs: number; systemCpuMs: number; peakMemoryBytes: number | null } | null;
  outputBytes: number;
  retainedFrom: number;
  acknowledged: number;
  exitCursor: number | null;
  truncated: boolean;
  outputLeftOpen: boolean;
  /**
   * True if the output was ended while a filter, as in `exec > >(sed …)`, was still running. Output that the filter
   * prints later can be read only by observers.
   */
  filterLeftRunning: boolean;
  attached: boolean;
  ownerEpoch: number;
  input: { offset: number; ended: boolean; closed: boolean } | null;
  killed: ProcessInfo[];
  survivors: ProcessInfo[];
  hasSurvivors: boolean;
  /** For status `failed`, the error that the start was answered with. */
  failure: ({ code: ErrorCodeName; message: string } & ErrorFacts) | null;
}

/** Marks where output was removed: `bytes` bytes are missing at position `offset` of the returned stream. */
export interface Cut {
  offset: number;
  bytes: number;
}

/**
 * The outcome of a program that ended by itself, with any exit code. `stdoutText`, `stderrText`, `ok` and `check` are
 * not enumerable, so a copy of the result, or its JSON, has only the other fields.
 */
export interface ExecResult {
  stdout: Uint8Array;
  stderr: Uint8Array;
  exit: ProcessExit;
  record: ExecutionRecord;
  /** True if some output is missing. `stdoutCut` and `stderrCut` say where. */
  truncated: boolean;
  stdoutCut: Cut | null;
  stderrCut: Cut | null;
  /** `stdout` decoded as UTF-8, with U+FFFD in place of invalid bytes. */
  readonly stdoutText: string;
  /** `stderr` decoded as UTF-8, with U+FFFD in place of invalid bytes. */
  readonly stderrText: string;
  /** True if the program exited with code 0. */
  readonly ok: boolean;
  /** Returns this result if it is `ok`, and otherwise throws `COMMAND_FAILED` with the exit and the end of stderr. */
  check(): ExecResult;
}

/** The output and the record of an `exec` that was stopped. It is found in the error's `detail.result`. */
export type PartialResult = Omit<ExecResult, "exit" | "ok" | "check"> & { exit: ProcessExit | null };

/** A piece of output, whose bounds need not match the program's writes. `cursor` is the position just after it. */
export interface OutputChunk {
  stream: "stdout" | "stderr";
  bytes: Uint8Array;
  cursor: number;
  /**
   * Set on the first event of a reattached terminal. That event's bytes are not the program's output: written to a
   * fresh terminal of this size, they redraw the screen as it was at `cursor`.
   */
  screen?: { cols: number; rows: number };
}

/** A range of output that the agent no longer has. `bytes` is empty, and `cursor` is the position after the gap. */
export interface OutputGap {
  stream: "gap";
  bytes: Uint8Array;
  cursor: number;
  missingBytes: number;
  /** True if the agent died while the program ran. More than `missingBytes` may then be missing, even if that is 0. */
  sizeUnknown: boolean;
}

export type OutputEvent = OutputChunk | OutputGap;

export interface OutputPage {
  events: OutputEvent[];
  /** The cursor to ask for next. */
  cursor: number;
  /** True if the execution is over and `cursor` is the end of its output. */
  done: boolean;
  record: ExecutionRecord;
}

/** The settings that new executions start with. */
export interface Defaults {
  envNames: string[];
  user: string;
  workspace: string;
  expiresAt: string | null;
}

/** The backend's version, capabilities and limits. `InfoResponse` in system.proto documents each field. */
export interface BackendInfo {
  name: string;
  version: string;
  protocolRevision: number;
  instanceId: string;
  firstInstanceId: string;
  capabilities: string[];
  limits: LimitValues;
  treeTracking: "proc" | "cgroup" | null;
  defaults: Defaults;
  kernelRelease: string;
  machine: string;
}
