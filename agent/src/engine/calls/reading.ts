// The calls that read: a part of the log, one record, the list of records, and a record once its execution has ended.

import { MAX_OUTPUT_EVENT_BYTES, type StatusName } from "@guestwire/protocol";
import type { Call } from "../../call.ts";
import { invalid, quote } from "../../fault.ts";
import { checkLimit, checkRange } from "../../field-checks.ts";
import type { Engine, ExecutionName } from "../engine.ts";
import type { Execution } from "../execution.ts";
import { findByIdOrName } from "../names.ts";
import type { Piece } from "../output/log.ts";
import type { Caller } from "../ownership.ts";
import { RECORD_OVERHEAD_BYTES, recordBytes } from "../record.ts";

const DEFAULT_WAIT_MS = 30_000;
const MiB = 1024 * 1024;
const MAX_READ_BYTES = 4 * MiB;
const SHORT_ANSWER_BYTES = 8 * 1024;
const MAX_READ_PIECES = 4096;
/**
 * The most output or records in one answer. With its framing, an answer then stays under the 4 MiB that gRPC clients
 * accept.
 */
const MAX_ANSWER_BYTES = 3.5 * MiB;

export function waitMsOf({ limits }: Engine, { waitMs }: { waitMs?: number | undefined }): number {
  checkLimit("wait_ms", waitMs, limits, "maxWaitMs", "ms");
  return waitMs ?? Math.min(DEFAULT_WAIT_MS, limits.maxWaitMs);
}

export interface OutputRequest {
  cursor: number;
  maxBytes: number | undefined;
  waitMs: number;
  /** Undefined for an observer. */
  caller: Caller | undefined;
}

export interface OutputPage {
  gap: (Piece & { kind: "gap" }) | undefined;
  /** Each piece has exactly one view, which is a copy of the log's bytes. */
  pieces: (Piece & { kind: "output" })[];
  cursor: number;
  done: boolean;
  /** The cursor up to which this caller may read the log. */
  logBytes: number;
}

/** With `orName`, the id may also be the name of an execution. */
export function getExecution(engine: Engine, request: ExecutionName & { orName: boolean }): Execution {
  return (request.orName ? findByIdOrName(engine.registry, request.id) : undefined) ?? engine.find(request);
}

export async function waitForEnd(execution: Execution, untilExit: boolean, waitMs: number, call: Call): Promise<void> {
  await execution.until(() => !execution.active || (untilExit && execution.record.exit !== undefined), call, waitMs);
}

export async function readOutput(
  { budget }: Engine,
  execution: Execution,
  request: OutputRequest,
  call: Call,
): Promise<OutputPage> {
  const { caller, waitMs } = request;
  let { cursor, maxBytes: room = MiB } = request;
  checkRange("max_bytes", room, 1, MAX_READ_BYTES);
  execution.checkCursor(cursor);
  const isOwner = caller !== undefined && execution.authorize(caller, call);
  if (isOwner) execution.acknowledge(cursor);
  // Only observers read the later output.
  const end = (): number => (isOwner ? execution.output.end : execution.logEnd);
  await execution.until(() => cursor < end() || !execution.active, call, waitMs);
  room = Math.min(room, MAX_ANSWER_BYTES, Math.max(end() - cursor, 0));
  // Calls that wake together all make their copies before any answer is sent. So while memory is short, each takes only
  // a little.
  if (room > SHORT_ANSWER_BYTES && !budget.hasFree(4 * room)) room = SHORT_ANSWER_BYTES;
  const copiedBytes = room;
  budget.add(copiedBytes);
  setImmediate(() => budget.add(-copiedBytes));

  const pieces: OutputPage["pieces"] = [];
  let gap = execution.gapOfInterruption(cursor);
  cursor = gap?.cursor ?? cursor;
  while (cursor < end() && room > 0 && pieces.length < MAX_READ_PIECES) {
    const piece = execution.piece(cursor, end(), Math.min(room, MAX_OUTPUT_EVENT_BYTES));
    if (piece.kind === "output") {
      pieces.push({ ...piece, views: [Buffer.concat(piece.views, piece.bytes)] });
      room -= piece.bytes;
    } else if (pieces.length > 0) {
      break;
    } else {
      gap = { ...piece, bytes: piece.bytes + (gap?.bytes ?? 0) };
    }
    cursor = piece.cursor;
  }
  execution.sent.note(cursor, isOwner);
  const done = !execution.active && cursor >= end();
  if (done && isOwner) execution.confirmEndingOnArrival(call);
  return { gap, pieces, cursor, done, logBytes: Math.max(cursor, end()) };
}

export interface Selection {
  pageToken: string;
  pageSize: number | undefined;
  /** The statuses to list. An empty set selects every status. */
  statuses: ReadonlySet<StatusName>;
  labels: Readonly<Record<string, string>>;
}

export function listExecutions(engine: Engine, request: Selection): { page: Execution[]; nextPageToken?: string } {
  const { pageToken, pageSize = 100, statuses: wanted } = request;
  checkRange("page_size", pageSize, 1, 1000);
  if (!/^\d{0,15}$/.test(pageToken))
    throw invalid("page_token", `${quote(pageToken)} did not come from this agent: leave it out to begin`);
  const labels = Object.entries(request.labels);

  const page: Execution[] = [];
  // A page shrinks when memory is short, but is never refused: a caller must be able to see what fills the budget.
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
    if (page.length === pageSize || (page.length > 0 && bytes > maxBytes))
      return { page, nextPageToken: String(sequence) };
    page.push(execution);
  }
  return { page };
}
