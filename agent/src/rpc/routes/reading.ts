// The unary calls that read: ReadOutput and List.
import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  type ListRequest,
  type ListResponseSchema,
  MAX_OUTPUT_EVENT_BYTES,
  type ReadOutputRequest,
  type ReadOutputResponseSchema,
  statuses,
} from "@guestwire/protocol";
import type { Call } from "../../engine/call.ts";
import type { Engine } from "../../engine/engine.ts";
import type { Execution } from "../../engine/execution.ts";
import { RECORD_OVERHEAD_BYTES, recordBytes } from "../../engine/record.ts";
import { checkLimit, checkRange } from "../../engine/start/validate.ts";
import { invalid, quote } from "../../fault.ts";
import { toGap, toOutput, toRecord } from "./responses.ts";
import { callerOf } from "./steering.ts";

const DEFAULT_WAIT_MS = 30_000;
const MiB = 1024 * 1024;
const MAX_READ_BYTES = 4 * MiB;
const SHORT_ANSWER_BYTES = 8 * 1024;
const MAX_READ_PIECES = 4096;
/** Of output or of records. With all that goes around them, an answer still fits the 4 MiB that gRPC clients take. */
const MAX_ANSWER_BYTES = 3.5 * MiB;

export function waitMsOf({ limits }: Engine, { waitMs }: { waitMs?: number | undefined }): number {
  checkLimit("wait_ms", waitMs, limits, "maxWaitMs", "ms");
  return waitMs ?? Math.min(DEFAULT_WAIT_MS, limits.maxWaitMs);
}

export async function readOutput(
  engine: Engine,
  execution: Execution,
  request: ReadOutputRequest,
  call: Call,
): Promise<MessageInitShape<typeof ReadOutputResponseSchema>> {
  const waitMs = waitMsOf(engine, request);
  let cursor = Number(request.cursor);
  let room = request.maxBytes ?? MiB;
  checkRange("max_bytes", room, 1, MAX_READ_BYTES);
  execution.checkCursor(cursor);
  const isOwner = request.ownerKey !== "" && execution.authorize(callerOf(request), call);
  if (isOwner) execution.acknowledge(cursor);
  // What children print after the end is for observers.
  const end = (): number => (isOwner ? execution.output.end : execution.logEnd);
  await execution.until(() => cursor < end() || !execution.active, call, waitMs);
  room = Math.min(room, MAX_ANSWER_BYTES, Math.max(end() - cursor, 0));
  // Calls that wake together all make their copies before any is sent. While memory is short, each takes only a little.
  const { budget } = engine;
  if (room > SHORT_ANSWER_BYTES && !budget.hasFree(4 * room)) room = SHORT_ANSWER_BYTES;
  const copiedBytes = room;
  budget.add(copiedBytes);
  setImmediate(() => budget.add(-copiedBytes));

  const pieces: ReturnType<typeof toOutput>[] = [];
  let gap = execution.gapOfInterruption(cursor);
  cursor = gap?.cursor ?? cursor;
  while (cursor < end() && room > 0 && pieces.length < MAX_READ_PIECES) {
    const piece = execution.piece(cursor, end(), Math.min(room, MAX_OUTPUT_EVENT_BYTES));
    if (piece.kind === "output") {
      pieces.push(toOutput(piece));
      room -= piece.bytes;
    } else if (pieces.length > 0) {
      break;
    } else {
      gap = { ...piece, bytes: piece.bytes + (gap?.bytes ?? 0) };
    }
    cursor = piece.cursor;
  }
  const done = !execution.active && cursor >= end();
  if (done && isOwner) execution.sendsEnding(call);
  return {
    gap: gap && toGap(gap),
    output: pieces,
    cursor: BigInt(cursor),
    done,
    record: toRecord(execution, Math.max(cursor, end())),
  };
}

export function listRecords(engine: Engine, request: ListRequest): MessageInitShape<typeof ListResponseSchema> {
  const { pageToken, pageSize = 100 } = request;
  checkRange("page_size", pageSize, 1, 1000);
  if (!/^\d{0,15}$/.test(pageToken))
    throw invalid("page_token", `${quote(pageToken)} did not come from this agent: leave it out to begin`);
  const wanted = new Set(request.statuses.map((status) => statuses.name(status)));
  if (wanted.has(undefined)) throw invalid("statuses", "has a value that is no status");
  const labels = Object.entries(request.labels);

  const records: ReturnType<typeof toRecord>[] = [];
  // A caller must be able to see what fills the budget.
  const freeBytes = engine.budget.limit - engine.budget.used;
  const maxBytes = Math.min(Math.max(freeBytes / 4, 2 * SHORT_ANSWER_BYTES), MAX_ANSWER_BYTES);
  let bytes = 0;
  for (const execution of engine.registry.executions()) {
    const { record } = execution;
    const sequence = execution.slot.serial;
    if (sequence < Number(pageToken) || (wanted.size > 0 && !wanted.has(record.status))) continue;
    if (!labels.every(([key, value]) => record.labels[key] === value)) continue;
    // Text can take twice as much in UTF-8 as it does in memory.
    bytes += 2 * (recordBytes(record) - RECORD_OVERHEAD_BYTES) + 512;
    if (records.length === pageSize || (records.length > 0 && bytes > maxBytes))
      return { records, nextPageToken: String(sequence) };
    records.push(toRecord(execution));
  }
  return { records };
}
