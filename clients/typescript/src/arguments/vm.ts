import type { ExecutionHandle } from "../api/handles.ts";
import type {
  AttachOptions,
  CallOptions,
  CancelOptions,
  ConnectOptions,
  DefaultsChange,
  ExecOptions,
  ExecSettings,
  InSession,
  KillOptions,
  LinesOptions,
  ListOptions,
  Program,
  ReadOutputOptions,
  ReadSettings,
  ReadyOptions,
  ResourceLimits,
  RestoredOptions,
  Script,
  ScriptOptions,
  ShellOptions,
  SpawnOptions,
  SpawnSettings,
  SpawnShellOptions,
  StartSettings,
  StreamSettings,
  TerminalOptions,
  WaitForOutputOptions,
  WaitOptions,
} from "../api/options.ts";
import type { Session, SessionOptions } from "../api/sessions.ts";
import type { Executions, VM } from "../api/vm.ts";
import {
  accepting,
  boolean,
  type Check,
  callback,
  checkedMethods,
  date,
  isTextOrBytes,
  listOf,
  type MethodChecks,
  mapOf,
  number,
  type OptionChecks,
  options,
  orNull,
  required,
  signal,
  text,
  textOrBytes,
} from "./checks.ts";
import { PORT_METHODS } from "./ports.ts";

const softAndHard = options<{ soft: number; hard: number }>({ soft: number, hard: number });
const rlimit: Check = (value, field) => (typeof value === "object" ? softAndHard : number)(value, field);
// A handle with no owner has a null `ownerKey`, and callers may pass that on unchanged.
const ownerKey = orNull(text);
const call = options<CallOptions>({ signal });

const PROGRAM: OptionChecks<Program & Script> = {
  command: textOrBytes,
  args: listOf(textOrBytes),
  shellText: boolean,
  script: textOrBytes,
  scriptArgs: listOf(text),
};
const START: OptionChecks<StartSettings> = {
  cwd: textOrBytes,
  env: mapOf(text),
  user: text,
  name: text,
  id: text,
  generatedId: boolean,
  instanceId: text,
  labels: mapOf(text),
  timeoutMs: number,
  killGraceMs: number,
  afterExit: text,
  mergeStderr: boolean,
  limits: options<ResourceLimits>({ memoryBytes: number, pids: number, cpus: number, rlimits: mapOf(rlimit) }),
  abandonAfterMs: number,
};
const EXEC: OptionChecks<ExecSettings> = {
  ...START,
  stdin: textOrBytes,
  maxOutputBytes: number,
  onOverflow: text,
  onStdout: callback,
  onStderr: callback,
  signal,
};
const IN_SESSION: OptionChecks<InSession> = { session: text, background: boolean };
const SHELL = { ...IN_SESSION, shell: text, login: boolean };
const READ: OptionChecks<ReadSettings> = { ack: text, onGap: callback };
const STREAM: OptionChecks<StreamSettings> = {
  ...START,
  ...READ,
  detached: boolean,
  ownerKey,
  retainBytes: number,
  signal,
};
const ATTACH: OptionChecks<AttachOptions> = {
  ...READ,
  cursor: number,
  resumes: boolean,
  ownerKey,
  readOnly: boolean,
  takeover: boolean,
  instanceId: text,
  signal,
};

const spawnInput = accepting(
  "true, false, a string or a Uint8Array",
  (value) => typeof value === "boolean" || isTextOrBytes(value),
);
const SPAWN: OptionChecks<SpawnSettings> = { ...STREAM, stdin: spawnInput };
const ready = options<ReadyOptions>({ timeoutMs: number, signal });
const textOrPattern = accepting(
  "a string or a RegExp",
  (value) => typeof value === "string" || value instanceof RegExp,
);
const defaults = options<DefaultsChange>({
  env: mapOf(orNull(text)),
  user: text,
  workspace: text,
  expiresAt: orNull(date),
  expiresInMs: number,
});
const signalNameOrNumber = accepting(
  "a signal's name or number",
  (value) => typeof value === "string" || typeof value === "number",
);

export const connectOptions = options<ConnectOptions>({
  token: text,
  ca: textOrBytes,
  waitMs: number,
  reconnectMs: number,
  silenceMs: number,
  onConnection: callback,
  onDispose: callback,
  signal,
});

export const VM_METHODS: MethodChecks<VM> = {
  refreshInfo: { options: call },
  exec: { options: required(options<ExecOptions & Program & Script>({ ...PROGRAM, ...EXEC, ...IN_SESSION })) },
  execShell: { command: text, options: options<ShellOptions>({ ...EXEC, ...SHELL }) },
  execScript: {
    script: textOrBytes,
    options: options<ScriptOptions>({ ...EXEC, shell: text, login: boolean, args: listOf(text) }),
  },
  spawn: { options: required(options<SpawnOptions & Program & Script>({ ...PROGRAM, ...SPAWN, ...IN_SESSION })) },
  spawnShell: { command: text, options: options<SpawnShellOptions>({ ...SPAWN, ...SHELL }) },
  attach: { id: text, options: options<AttachOptions>(ATTACH) },
  terminal: {
    options: options<TerminalOptions>({
      ...PROGRAM,
      ...STREAM,
      ...ATTACH,
      ...IN_SESSION,
      cols: number,
      rows: number,
      term: text,
    }),
  },
  session: {
    options: options<SessionOptions>({
      name: text,
      user: text,
      shell: text,
      cwd: text,
      env: mapOf(text),
      login: boolean,
      signal,
    }),
  },
  sessions: { options: call },
  closeSession: { name: text, options: call },
  ...PORT_METHODS,
  stats: { options: call },
  restored: { options: options<RestoredOptions>({ clock: date, token: text, defaults, signal }) },
  setDefaults: { change: required(defaults), options: call },
  shutdown: { options: call },
  close: {},
  dispose: {},
};

export const SESSION_METHODS: MethodChecks<Session> = {
  run: { line: text, options: options<ExecSettings>(EXEC) },
  spawn: { line: text, options: options<SpawnSettings>(SPAWN) },
  close: { options: call },
};

export const READY_METHODS: MethodChecks<Pick<ExecutionHandle, "waitForPort" | "waitForOutput">> = {
  waitForPort: { port: PORT_METHODS.waitForPort.port, options: ready },
  waitForOutput: {
    pattern: textOrPattern,
    options: options<WaitForOutputOptions>({ timeoutMs: number, cursor: number, signal }),
  },
};

export const linesOptions = options<LinesOptions>({ stream: text, maxLineLength: number });

const EXECUTIONS_METHODS: MethodChecks<Executions> = {
  get: { id: text, options: call },
  list: { options: options<ListOptions>({ statuses: listOf(text), labels: mapOf(text), signal }) },
  wait: { id: text, options: options<WaitOptions>({ waitMs: number, untilExit: boolean, signal }) },
  cancel: { id: text, options: options<CancelOptions>({ killGraceMs: number, wait: boolean, signal }) },
  kill: {
    id: text,
    signal: (value, field) => value === undefined || signalNameOrNumber(value, field),
    options: options<KillOptions>({ scope: text, signal }),
  },
  release: { id: text, options: call },
  readOutput: {
    id: text,
    options: options<ReadOutputOptions>({ cursor: number, maxBytes: number, waitMs: number, ownerKey, signal }),
  },
};

export function checkedExecutions(executions: Executions): Executions {
  return checkedMethods(executions, EXECUTIONS_METHODS);
}
