// Converts the schema's request messages to the engine's types.
import type { OsString } from "@guestwire/linux";
import {
  type AckRequest,
  AfterExit,
  type Capability,
  type ExecRequest,
  type ListRequest,
  MAX_SIGNAL,
  Overflow,
  type SignalRequest,
  SignalScope,
  type SpawnRequest,
  signalNumber,
  statuses,
  type WriteInputRequest,
} from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import type { Acknowledgement, InputWrite, SignalOrder } from "../../engine/calls/controlling.ts";
import type { Selection } from "../../engine/calls/reading.ts";
import { type StartRequest, terminalOf } from "../../engine/start/request.ts";
import { invalid, quote } from "../../fault.ts";
import { checkRange } from "../../field-checks.ts";

const AFTER_EXIT = {
  [AfterExit.UNSPECIFIED]: undefined,
  [AfterExit.LEAVE]: "leave",
  [AfterExit.FOLLOW]: "follow",
  [AfterExit.KILL]: "kill",
} as const;
const TRUNCATES = { [Overflow.UNSPECIFIED]: false, [Overflow.STOP]: false, [Overflow.TRUNCATE]: true };
const SCOPES = {
  [SignalScope.UNSPECIFIED]: "process",
  [SignalScope.PROCESS]: "process",
  [SignalScope.PROCESS_GROUP]: "group",
  [SignalScope.TREE]: "tree",
} as const;

/** Looks up an enum value in `table`. A value from a later revision is refused, and never treated as the default. */
export function fromEnum<T extends object>(field: string, table: T, value: keyof T): T[keyof T] {
  if (value in table) return table[value];
  throw invalid(field, `has the unknown value ${String(value)}`);
}

export function fromExec(request: ExecRequest): StartRequest {
  return fromStart(request, true, {
    kind: "captured",
    stdin: request.stdin,
    maxOutputBytes: optionalNumber(request.maxOutputBytes),
    truncate: fromEnum("on_overflow", TRUNCATES, request.onOverflow),
  });
}

/** `streamed` is true for a start inside a Stream or Attach call, which is then the owner's stream. */
export function fromSpawn(request: SpawnRequest, streamed: boolean): StartRequest {
  const { terminal } = request;
  return fromStart(request, streamed, {
    kind: "streamed",
    openStdin: request.openStdin,
    ownerKey: streamed ? request.ownerKey : request.ownerKey || undefined,
    retainBytes: optionalNumber(request.retainBytes),
    terminal: terminal && { cols: terminal.cols ?? 80, rows: terminal.rows ?? 24, term: terminal.term },
  });
}

/** Throws if the start needs a capability that the agent lacks, or lists one in `required`. */
export function checkedStart(
  { capabilities }: Agent,
  request: StartRequest,
  required: readonly string[],
): StartRequest {
  for (const capability of [...neededCapabilities(request), ...required]) capabilities.require(capability);
  return request;
}

export function fromWriteInput({ offset, data, eof, hangUp }: WriteInputRequest): InputWrite {
  return { offset: optionalNumber(offset), data, eof, hangUp };
}

export function fromAck({ capabilities }: Agent, { cursor, detach }: AckRequest): Acknowledgement {
  if (detach) capabilities.require("detach");
  return { cursor: Number(cursor), detach };
}

export function fromList({ pageToken, pageSize, labels, statuses: values }: ListRequest): Selection {
  const names = values.map((value) => statuses.name(value)).filter((name) => name !== undefined);
  if (names.length < values.length) throw invalid("statuses", "has a value that is no status");
  return { pageToken, pageSize, labels, statuses: new Set(names) };
}

function neededCapabilities(request: StartRequest): Capability[] {
  const { io, limits } = request;
  const needs: [unknown, Capability][] = [
    [request.user, "user"],
    [terminalOf(request), "terminal"],
    [io.kind === "streamed" && io.ownerKey === undefined, "detach"],
    [limits.memoryBytes !== undefined, "limits.memory"],
    [limits.pids !== undefined, "limits.pids"],
    [limits.cpus !== undefined, "limits.cpus"],
  ];
  return needs.filter(([needed]) => needed).map(([, capability]) => capability);
}

export function fromSignal({ signal, scope, requestId }: SignalRequest): SignalOrder {
  const number = signal.case === "number" ? signal.value : signalNumber(signal.value ?? "SIGTERM");
  if (number === undefined)
    throw invalid(
      "name",
      `${quote(String(signal.value))} is not a Linux signal: give a name such as SIGINT, or a number`,
    );
  checkRange("number", number, 1, MAX_SIGNAL);
  return { signal: number, scope: fromEnum("scope", SCOPES, scope), requestId };
}

function fromStart(
  request: ExecRequest | SpawnRequest,
  callIsOnlyHandle: boolean,
  io: StartRequest["io"],
): StartRequest {
  const { limits, session } = request;
  if (request.neverAbandon && request.abandonAfterMs !== undefined)
    throw invalid("never_abandon", "excludes abandon_after_ms: give one of them");
  const cannotResume = callIsOnlyHandle && request.id === "";
  return {
    id: request.id,
    generatedId: request.generatedId || request.id === "",
    willConfirm: request.willConfirm,
    instanceId: request.instanceId,
    command: either<OsString>("command", request.command, request.commandBytes),
    args: either<OsString[]>("args", request.args, request.argsBytes),
    shellText: request.shellText,
    cwd: either<OsString>("cwd", request.cwd, request.cwdBytes),
    env: request.env,
    user: request.user,
    script: request.script,
    scriptArgs: request.scriptArgs,
    labels: request.labels,
    timeoutMs: request.noTimeout ? undefined : request.timeoutMs,
    noTimeout: request.noTimeout,
    killGraceMs: request.killGraceMs,
    abandonAfterMs: request.neverAbandon ? Infinity : (request.abandonAfterMs ?? (cannotResume ? 0 : undefined)),
    afterExit: fromEnum("after_exit", AFTER_EXIT, request.afterExit),
    mergeStderr: request.mergeStderr,
    limits: { memoryBytes: optionalNumber(limits?.memoryBytes), pids: limits?.pids, cpus: limits?.cpus },
    rlimits: limits?.rlimits ?? {},
    io,
    name: request.name,
    session: session && { name: session.name, line: session.line, background: session.background },
  };
}

function either<T extends { length: number }>(field: string, text: T, bytes: T): T {
  if (bytes.length === 0) return text;
  if (text.length > 0) throw invalid(`${field}_bytes`, `excludes ${field}: give one of them`);
  return bytes;
}

function optionalNumber(value: bigint | undefined): number | undefined {
  return value === undefined ? undefined : Number(value);
}
