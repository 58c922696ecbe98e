// The line protocol between the runner and a driver. docs/drivers.md says what each operation does.
import type { ErrorCodeName, ErrorFacts, StatusName, StopCauseName } from "@guestwire/protocol";
import type { Scope } from "../backend/backend.ts";

/** A summary of bytes of any size. `head` is the first 4,096 bytes at most, in base64. */
export interface Digest {
  size: number;
  sha256: string;
  head: string;
}

export type DriverExit = { code: number } | { signal: number; name: string | null };

export interface DriverRecord {
  id: string;
  name?: string | null;
  session?: string | null;
  status: StatusName | "unknown";
  exit: DriverExit | null;
  cause: StopCauseName | "unknown" | null;
  shortened: boolean;
}

export interface DriverResult {
  stdout: Digest;
  stderr: Digest;
  truncated: boolean;
  record: DriverRecord;
}

export interface DriverError {
  code?: ErrorCodeName;
  message?: string;
  detail?: ErrorFacts;
  result?: DriverResult;
}

export interface ConnectFields {
  target: string;
  token?: string;
  waitMs?: number;
  reconnectMs?: number;
  silenceMs?: number;
}

interface Settings {
  cwd?: string;
  env?: Record<string, string>;
  user?: string;
  id?: string;
  name?: string;
  generatedId?: boolean;
  labels?: Record<string, string>;
  timeoutMs?: number;
  noTimeout?: boolean;
  killGraceMs?: number;
  mergeStderr?: boolean;
}

interface Program {
  command: string;
  args?: string[];
}

/** Input bytes: `data` in base64, or `file`, a path on the runner's machine. */
interface Input {
  data?: string;
  file?: string;
}

type Run = Settings & Input & { maxOutputBytes?: number; onOverflow?: "truncate" };
type Handle = { handle: string };
type Reading = { ownerKey?: string; manualAck?: boolean };
type Stream = Handle & { stream: "stdout" | "stderr" };
type Path = { path: string };
type Size = { cols: number; rows: number };
type Started = { id: string; pid: number | null };
type Empty = Record<never, never>;

export interface DriverEvent {
  stream: "stdout" | "stderr" | "gap" | "end";
  data?: string;
  cursor?: number;
  missingBytes?: number;
  sizeUnknown?: boolean;
}

/** Each operation's fields, and its answer. */
export interface Operations {
  connect: [ConnectFields, { instanceId: string }];
  close: [Empty, Empty];
  dispose: [Empty, Empty];
  abort: [{ of: number }, Empty];

  call: [{ on: string; method: string; args?: unknown[]; options?: object; keep?: string }, { value?: unknown }];
  next: [Handle, { value?: unknown; done?: boolean }];

  exec: [Run & Program, DriverResult];
  shell: [Run & { line: string; login?: boolean }, DriverResult];
  script: [Run & { script: string; args?: string[] }, DriverResult];

  spawn: [Handle & Settings & Program & Reading & { openStdin?: boolean; detached?: boolean }, Started];
  attach: [Handle & Reading & { id: string; cursor?: number; readOnly?: boolean; takeover?: boolean }, Started];
  terminal: [Handle & Settings & Partial<Program & Size>, Started];

  read: [Stream, { data: string }];
  drain: [Stream & { pauseMs?: number }, Digest];
  event: [Handle, DriverEvent];
  ack: [Handle & { cursor: number }, Empty];
  write: [Handle & Input, Empty];
  endInput: [Handle, Empty];
  exit: [Handle, DriverExit];
  result: [Handle, DriverRecord];
  kill: [Handle & { signal?: string | number; scope?: Scope }, { delivered: boolean }];
  stop: [Handle, DriverRecord];
  detach: [Handle, Empty];
  resize: [Handle & Size, Empty];
  hangUp: [Handle, Empty];

  get: [{ id: string }, DriverRecord];
  list: [{ labels?: Record<string, string>; statuses?: StatusName[] }, { ids: string[] }];
  wait: [{ id: string }, DriverRecord];
  cancel: [{ id: string }, DriverRecord];
  release: [{ id: string }, Empty];

  writeFile: [
    Path & Input & { mode?: number; createParents?: boolean; exclusive?: boolean; user?: string },
    { size: number },
  ];
  readFile: [Path & { offset?: number; length?: number; user?: string }, Digest];
  statFile: [
    Path & { follow?: boolean },
    { name: string; type: string; size: number; mode: number; linkTarget?: string },
  ];
  listDirectory: [Path, { names: string[] }];
  makeDirectory: [Path & { createParents?: boolean }, Empty];
  moveFile: [Path & { destination: string }, Empty];
  removeFile: [Path & { recursive?: boolean }, Empty];
  dial: [Input & { port: number }, Digest];
  waitForPort: [{ port: number; timeoutMs?: number }, Empty];
  stats: [Empty, { memoryTotalBytes: number; cpuCount: number; running: number }];
}

export type Fields<Op extends keyof Operations> = Operations[Op][0];
export type Answer<Op extends keyof Operations> = Operations[Op][1];
