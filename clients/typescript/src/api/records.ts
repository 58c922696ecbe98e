import type {
  ErrorCodeName,
  ErrorFacts,
  LimitValues,
  LinuxSignal,
  StatusName,
  StopCauseName,
} from "@guestwire/protocol";

/** "unknown" is a status from a newer backend. It is never a success, and `isFinal` tells whether it is final. */
export type Status = StatusName | "unknown";
export type StopCause = StopCauseName | "unknown";

/** How a program ended, as the kernel told it. A real-time signal has a number and no name. */
export type ProcessExit =
  { kind: "exited"; code: number } | { kind: "signaled"; signal: LinuxSignal | null; signalNumber: number };

export interface ProcessInfo {
  pid: number;
  name: string;
}

/**
 * The record of one run, as plain JSON values. It is a success only with status `exited` and code 0.
 * `Execution` in execution.proto says what each field means.
 */
export interface ExecutionRecord {
  id: string;
  name: string | null;
  /** The session in which it ran. `command` is then the shell, and `args` ends with the line. */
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
  /** `args` or `envNames` was too long for a record, and shows only its beginning. */
  shortened: boolean;
  labels: Record<string, string>;
  terminal: { cols: number; rows: number } | null;
  /** ISO 8601, by the guest's clock. */
  createdAt: string | null;
  finishedAt: string | null;
  usage: { wallMs: number; userCpuMs: number; systemCpuMs: number; peakMemoryBytes: number | null } | null;
  outputBytes: number;
  retainedFrom: number;
  acknowledged: number;
  exitCursor: number | null;
  truncated: boolean;
  outputLeftOpen: boolean;
  /** Output was ended while a filter on it still ran. What the filter held reaches the log only later, as history. */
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

/** `bytes` bytes are missing at `offset` in what was returned. */
export interface Cut {
  offset: number;
  bytes: number;
}

/** The texts, `ok` and `check` are not enumerable, so a copy or a result as JSON has only the other fields. */
export interface ExecResult {
  stdout: Uint8Array;
  stderr: Uint8Array;
  exit: ProcessExit;
  record: ExecutionRecord;
  /** Some output is missing. The cuts say where. */
  truncated: boolean;
  stdoutCut: Cut | null;
  stderrCut: Cut | null;
  /** As UTF-8, with U+FFFD for what is not. */
  readonly stdoutText: string;
  readonly stderrText: string;
  /** The program exited with code 0. */
  readonly ok: boolean;
  /** Returns this result if it is `ok`, and otherwise throws `COMMAND_FAILED` with the exit and the end of stderr. */
  check(): ExecResult;
}

/** What an `exec` that was stopped had produced. */
export type PartialResult = Omit<ExecResult, "exit" | "ok" | "check"> & { exit: ProcessExit | null };

/** A piece of the log. `cursor` is the position after it. Its bounds need not match the program's writes. */
export interface OutputChunk {
  stream: "stdout" | "stderr";
  bytes: Uint8Array;
  cursor: number;
  /**
   * Set on the first event of a reattached terminal, whose bytes are not from the log: they draw the screen as it was at
   * `cursor`, on a fresh terminal of this size.
   */
  screen?: { cols: number; rows: number };
}

/** A part of the log that is no longer kept. `bytes` is empty, and `cursor` is the position after the gap. */
export interface OutputGap {
  stream: "gap";
  bytes: Uint8Array;
  cursor: number;
  missingBytes: number;
  /** The agent died while the program ran, so more than `missingBytes`, which can then be 0, may be missing. */
  sizeUnknown: boolean;
}

export type OutputEvent = OutputChunk | OutputGap;

export interface OutputPage {
  events: OutputEvent[];
  /** The cursor to ask for next. */
  cursor: number;
  /** The status is final and `cursor` is the end of the log. */
  done: boolean;
  record: ExecutionRecord;
}

/** What new executions start with. */
export interface Defaults {
  envNames: string[];
  user: string;
  workspace: string;
  expiresAt: string | null;
}

/** `InfoResponse` in system.proto says what each field means. */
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
