import type { Timestamp } from "@bufbuild/protobuf/wkt";
import {
  type Execution,
  type Exit,
  errorCodes,
  fromErrorDetail,
  type Gap,
  isActive,
  MAX_SIGNAL,
  type Output,
  OutputStream,
  type StartFailure,
  Status,
  StopCause,
  signalName,
  statuses,
  stopCauses,
} from "@guestwire/protocol";
import type { ExecutionRecord, OutputChunk, OutputGap, ProcessExit } from "../api/records.ts";
import { brokenReply, VMError } from "../error.ts";
import { count } from "./numbers.ts";

export function toRecord(from: Execution | undefined): ExecutionRecord {
  if (!from) throw brokenReply("its answer has no record");
  if (from.status === Status.UNSPECIFIED) throw brokenReply("a record has no status");
  if (from.status === Status.EXITED && !from.exit) throw brokenReply("a record says exited and has no exit");
  const exit = from.exit ? toExit(from.exit) : null;
  // Callers rely on "exited" having an exit. If the kind of exit is too new for this client, so is the status.
  const status = from.status === Status.EXITED && !exit ? "unknown" : (statuses.name(from.status) ?? "unknown");
  const { usage, input, terminal } = from;
  return {
    id: from.id,
    name: from.name || null,
    session: from.session || null,
    instanceId: from.instanceId,
    status,
    exit,
    coreDumped: from.exit?.kind.case === "signal" && from.exit.kind.value.coreDumped,
    cause: from.cause === StopCause.UNSPECIFIED ? null : (stopCauses.name(from.cause) ?? "unknown"),
    pid: from.pid ?? null,
    command: from.command,
    args: from.args,
    cwd: from.cwd,
    user: from.user,
    envNames: from.envNames,
    shortened: from.shortened,
    labels: { ...from.labels },
    terminal: terminal ? { cols: terminal.cols, rows: terminal.rows } : null,
    createdAt: toTime(from.createdAt),
    finishedAt: toTime(from.finishedAt),
    usage: usage
      ? {
          wallMs: usage.wallMs,
          userCpuMs: usage.userCpuMs,
          systemCpuMs: usage.systemCpuMs,
          peakMemoryBytes: usage.peakMemoryBytes === undefined ? null : count(usage.peakMemoryBytes),
        }
      : null,
    outputBytes: count(from.outputBytes),
    retainedFrom: count(from.retainedFrom),
    acknowledged: count(from.acknowledged),
    exitCursor: from.exitCursor === undefined ? null : count(from.exitCursor),
    truncated: from.truncated,
    outputLeftOpen: from.outputLeftOpen,
    filterLeftRunning: from.filterLeftRunning,
    attached: from.attached,
    ownerEpoch: from.ownerEpoch,
    input: input ? { offset: count(input.offset), ended: input.ended, closed: input.closed } : null,
    killed: from.killed.map(({ pid, name }) => ({ pid, name })),
    survivors: from.survivors.map(({ pid, name }) => ({ pid, name })),
    hasSurvivors: from.hasSurvivors,
    failure: from.failure ? toFailure(from.failure) : null,
  };
}

/** Returns whether the execution is over. Unlike a test of `status`, it also handles a newer backend's statuses. */
export function isFinal({ status, finishedAt }: Pick<ExecutionRecord, "status" | "finishedAt">): boolean {
  return status === "unknown" ? finishedAt !== null : !isActive(status);
}

/** Returns null for a kind of exit that only a newer backend knows. */
export function toExit(exit: Exit | undefined): ProcessExit | null {
  if (exit && exit.kind.case === undefined) return null;
  const kind = exit?.kind;
  if (kind?.case === "code" && kind.value <= 255) return { kind: "exited", code: kind.value };
  if (kind?.case === "signal" && kind.value.number >= 1 && kind.value.number <= MAX_SIGNAL) {
    return { kind: "signaled", signal: signalName(kind.value.number), signalNumber: kind.value.number };
  }
  throw brokenReply("an exit is neither a code from 0 to 255 nor a signal from 1 to 64");
}

export function toTime(time: Timestamp | undefined): string | null {
  if (!time) return null;
  const date = new Date(Number(time.seconds) * 1000 + time.nanos / 1e6);
  if (Number.isNaN(date.getTime())) throw brokenReply(`it sent a time of ${time.seconds} s`);
  return date.toISOString();
}

export function outputChunk({ stream, data, cursor }: Output): OutputChunk {
  if (stream === OutputStream.UNSPECIFIED) throw brokenReply("it sent output of no stream");
  if (data.length === 0) throw brokenReply("it sent output with no bytes");
  // A newer backend's stream goes to stderr, where it is seen and cannot corrupt the program's data.
  return { stream: stream === OutputStream.STDOUT ? "stdout" : "stderr", bytes: data, cursor: count(cursor) };
}

export function outputGap({ bytes, cursor, sizeUnknown }: Gap): OutputGap {
  return { stream: "gap", bytes: new Uint8Array(), cursor: count(cursor), missingBytes: count(bytes), sizeUnknown };
}

export function gapInPlaceOf({ bytes, cursor }: OutputChunk): OutputGap {
  return { stream: "gap", bytes: new Uint8Array(), cursor, missingBytes: bytes.length, sizeUnknown: false };
}

/** Checks that an event begins at `cursor`, so that lost or repeated bytes cannot go unnoticed. */
export function checkFollows(cursor: number, event: OutputChunk | OutputGap): void {
  const from = event.cursor - (event.stream === "gap" ? event.missingBytes : event.bytes.length);
  if (from !== cursor) throw brokenReply(`it sent output from cursor ${from} when ${cursor} was next`);
}

/** Builds the error that explains why a final record has no usable exit. */
export function errorOfNoExit({ id, pid, status, failure }: ExecutionRecord): VMError {
  if (failure) {
    const { code, message, ...facts } = failure;
    return new VMError(code, message, { ...facts, executionId: id });
  }
  if (status === "interrupted") {
    const message = `the agent ended while ${id} was running, so how it ended is unknown; it was not run again`;
    return new VMError("INTERRUPTED", message, { executionId: id, started: "yes" });
  }
  if (status === "unknown") {
    const message = `${id} ended in a way that this client does not know: upgrade the client; it was not run again`;
    return new VMError("INTERRUPTED", message, { executionId: id, started: pid === null ? "unknown" : "yes" });
  }
  const code = status === "timed_out" ? "TIMED_OUT" : "ABORTED";
  return new VMError(code, `${id} was stopped and has no exit`, { executionId: id });
}

function toFailure({ message, detail }: StartFailure): ExecutionRecord["failure"] {
  const code = (detail && errorCodes.name(detail.code)) ?? "START_FAILED";
  return { code, message, ...(detail && fromErrorDetail(detail)) };
}
