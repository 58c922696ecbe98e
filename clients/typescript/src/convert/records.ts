import type { Timestamp } from "@bufbuild/protobuf/wkt";
import {
  type Execution,
  type Exit,
  errorCodes,
  fromErrorDetail,
  type Gap,
  MAX_SIGNAL,
  type Output,
  OutputStream,
  type StartFailure,
  signalName,
  statuses,
  stopCauses,
} from "@guestwire/protocol";
import type { ExecutionRecord, OutputChunk, OutputGap, ProcessExit } from "../api/records.ts";
import { brokenReply, VMError } from "../error.ts";
import { count } from "./numbers.ts";

export function toRecord(from: Execution | undefined): ExecutionRecord {
  if (!from) throw brokenReply("its answer has no record");
  const status = statuses.name(from.status);
  if (!status) throw brokenReply(`a record has the unknown status ${from.status}`);
  if (status === "exited" && !from.exit) throw brokenReply("a record says exited and has no exit");
  const { usage, input, terminal } = from;
  return {
    id: from.id,
    instanceId: from.instanceId,
    status,
    exit: from.exit ? toExit(from.exit) : null,
    coreDumped: from.exit?.kind.case === "signal" && from.exit.kind.value.coreDumped,
    cause: stopCauses.name(from.cause) ?? null,
    pid: from.pid ?? null,
    command: from.command,
    args: from.args,
    cwd: from.cwd,
    user: from.user,
    envNames: from.envNames,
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
    attached: from.attached,
    ownerEpoch: from.ownerEpoch,
    input: input ? { offset: count(input.offset), ended: input.ended, closed: input.closed } : null,
    killed: from.killed.map(({ pid, name }) => ({ pid, name })),
    survivors: from.survivors.map(({ pid, name }) => ({ pid, name })),
    hasSurvivors: from.hasSurvivors,
    failure: from.failure ? toFailure(from.failure) : null,
  };
}

export function toExit(exit: Exit | undefined): ProcessExit {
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
  if (stream !== OutputStream.STDOUT && stream !== OutputStream.STDERR) {
    throw brokenReply(`it sent output of the unknown stream ${stream}`);
  }
  if (data.length === 0) throw brokenReply("it sent output with no bytes");
  return { stream: stream === OutputStream.STDOUT ? "stdout" : "stderr", bytes: data, cursor: count(cursor) };
}

export function outputGap({ bytes, cursor }: Gap): OutputGap {
  return { stream: "gap", bytes: new Uint8Array(), cursor: count(cursor), missingBytes: count(bytes) };
}

/** Checks that an event begins at `cursor`, so that no byte is lost or repeated unseen. */
export function checkFollows(cursor: number, event: OutputChunk | OutputGap): void {
  const from = event.cursor - (event.stream === "gap" ? event.missingBytes : event.bytes.length);
  if (from !== cursor) throw brokenReply(`it sent output from cursor ${from} when ${cursor} was next`);
}

/** Why a final record has no exit. */
export function errorOfNoExit({ id, status, failure }: ExecutionRecord): VMError {
  if (failure) {
    const { code, message, ...facts } = failure;
    return new VMError(code, message, { ...facts, executionId: id });
  }
  if (status === "interrupted") {
    const message = `the agent ended while ${id} was running, so how it ended is unknown; it was not run again`;
    return new VMError("INTERRUPTED", message, { executionId: id, started: "yes" });
  }
  const code = status === "timed_out" ? "TIMED_OUT" : "ABORTED";
  return new VMError(code, `${id} was stopped and has no exit`, { executionId: id });
}

function toFailure({ message, detail }: StartFailure): ExecutionRecord["failure"] {
  const code = (detail && errorCodes.name(detail.code)) ?? "START_FAILED";
  return { code, message, ...(detail && fromErrorDetail(detail)) };
}
