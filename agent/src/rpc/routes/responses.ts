// Converts the engine's types to the schema's response messages.
import type { MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type { WaitStatus } from "@guestwire/linux";
import {
  type CutSchema,
  type EventSchema,
  type ExecResponseSchema,
  type ExecutionSchema,
  type ExitSchema,
  type GapSchema,
  type InputStateSchema,
  type OutputSchema,
  type ReadOutputResponseSchema,
  signalName,
  statuses,
  stopCauses,
  toErrorDetail,
} from "@guestwire/protocol";
import type { OutputPage } from "../../engine/calls/reading.ts";
import type { ExecResult } from "../../engine/calls/starting.ts";
import type { Execution } from "../../engine/execution.ts";
import type { InputState } from "../../engine/input.ts";
import type { Piece } from "../../engine/output/log.ts";
import type { ReaderEvent } from "../../engine/reader.ts";
import { PiecedAnswer, STREAMS } from "../answers/pieces.ts";
import type { Result } from "../route.ts";

/** A result of up to this size is copied into its answer. */
const SMALL_RESULT_BYTES = 16 * 1024;

/** Pass `outputBytes` if the answer covers less output than the log holds. */
export function toRecord(
  execution: Execution,
  outputBytes = execution.logEnd,
): MessageInitShape<typeof ExecutionSchema> {
  const { record, output, input } = execution;
  const { usage, failure } = record;
  return {
    id: record.id,
    instanceId: record.instanceId,
    status: statuses.value(record.status),
    exit: record.exit && toExit(record.exit),
    succeeded: record.status === "exited" && record.exit?.kind === "exited" && record.exit.code === 0,
    cause: stopCauses.value(record.cause),
    pid: record.pid,
    command: record.command,
    args: record.args,
    cwd: record.cwd,
    user: record.user,
    envNames: record.envNames,
    shortened: record.shortened,
    labels: record.labels,
    name: record.name,
    session: record.session,
    terminal: record.terminal,
    createdAt: timestampFromMs(record.createdAt),
    finishedAt: record.finishedAt === undefined ? undefined : timestampFromMs(record.finishedAt),
    usage: usage && { ...usage, peakMemoryBytes: optionalBigInt(usage.peakMemoryBytes) },
    outputBytes: BigInt(outputBytes),
    retainedFrom: BigInt(Math.min(execution.retainedFrom, outputBytes)),
    acknowledged: BigInt(output.acknowledged),
    exitCursor: optionalBigInt(record.exitCursor),
    truncated: execution.truncated,
    outputLeftOpen: record.outputLeftOpen,
    filterLeftRunning: record.filterLeftRunning,
    attached: execution.attached,
    ownerEpoch: execution.ownerEpoch,
    input: input && output.kind === "streamed" ? toInputState(input.state) : undefined,
    killed: record.killed,
    survivors: record.survivors,
    hasSurvivors: execution.hasSurvivors,
    failure: failure && { message: failure.message, detail: toErrorDetail(failure.code, failure.facts) },
  };
}

export function toInputState(state: InputState): MessageInitShape<typeof InputStateSchema> {
  return { ...state, offset: BigInt(state.offset), limit: BigInt(state.limit) };
}

function toOutput(piece: Piece & { kind: "output" }, data: Uint8Array): MessageInitShape<typeof OutputSchema> {
  return { stream: STREAMS[piece.stream], cursor: BigInt(piece.cursor), data };
}

export function toOutputPage(
  execution: Execution,
  { gap, pieces, cursor, done, logBytes }: OutputPage,
): MessageInitShape<typeof ReadOutputResponseSchema> {
  const output = pieces.map((piece) => toOutput(piece, piece.views[0] as Buffer));
  return { gap: gap && toGap(gap), output, cursor: BigInt(cursor), done, record: toRecord(execution, logBytes) };
}

export function toExecResponse({ execution, captured }: ExecResult): Result<typeof ExecResponseSchema> {
  if (!captured) return { record: toRecord(execution) };
  const { stdout, stderr, bytes } = captured;
  const toCut = ({ cut }: typeof stdout): MessageInitShape<typeof CutSchema> | undefined =>
    cut && { offset: BigInt(cut.offset), bytes: BigInt(cut.bytes) };
  const answer = { record: toRecord(execution, bytes), stdoutCut: toCut(stdout), stderrCut: toCut(stderr) };
  if (bytes > SMALL_RESULT_BYTES) return new PiecedAnswer(answer, { stdout: stdout.views, stderr: stderr.views });
  return { ...answer, stdout: Buffer.concat(stdout.views), stderr: Buffer.concat(stderr.views) };
}

function toGap(piece: Piece & { kind: "gap" }): MessageInitShape<typeof GapSchema> {
  return { bytes: BigInt(piece.bytes), cursor: BigInt(piece.cursor), sizeUnknown: piece.sizeUnknown };
}

export function toEvent(event: ReaderEvent): MessageInitShape<typeof EventSchema> {
  switch (event.kind) {
    case "record":
      return { kind: { case: "record", value: toRecord(event.execution) } };
    case "end":
      return { kind: { case: "end", value: toRecord(event.execution, event.cursor) } };
    case "output":
      return { kind: { case: "output", value: toOutput(event, Buffer.concat(event.views, event.bytes)) } };
    case "gap":
      return { kind: { case: "gap", value: toGap(event) } };
    case "exit":
      return { kind: { case: "exit", value: { exit: toExit(event.exit), cursor: BigInt(event.cursor) } } };
    case "input":
      return { kind: { case: "input", value: toInputState(event.input) } };
    case "heartbeat":
      return { kind: { case: "heartbeat", value: {} } };
  }
}

function toExit(status: WaitStatus): MessageInitShape<typeof ExitSchema> {
  if (status.kind === "exited") return { kind: { case: "code", value: status.code } };
  return {
    kind: {
      case: "signal",
      value: { number: status.signal, name: signalName(status.signal) ?? "", coreDumped: status.coreDumped },
    },
  };
}

function optionalBigInt(value: number | undefined): bigint | undefined {
  return value === undefined ? undefined : BigInt(value);
}
