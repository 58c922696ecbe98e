// Sends an execution's output to one WebSocket.
//
// Each socket has its own cursor into the guest's log. While the socket keeps up, it is sent each live piece as it
// arrives. When too much is unsent it gets no more, and once its buffer has drained it catches up from the stored log.
// So a slow socket delays neither the program nor another socket, and holds a bounded amount of memory.

import type { WebSocket } from "ws";
import type { Executions } from "../execs/executions.ts";
import { Ending } from "../execs/record.ts";
import { byCursor, maskedMark, type Preview } from "../execs/redaction.ts";
import type { Screen } from "../execs/screen.ts";
import { errorAnswer } from "../http/errors.ts";
import type { Row } from "../store/execution-table.ts";
import type { Chunk } from "../store/log-table.ts";

/** While this much is unsent, the socket is sent no more output. */
const MAX_UNSENT_BYTES = 1024 * 1024;

/** Sends the record, then the log from a cursor or from a drawn screen, then new output, and last the ending. */
export function sendOutput(socket: WebSocket, executions: Executions, row: Row, start: number | Screen): void {
  const { id } = row.record;
  const run = executions.running.get(id);
  let cursor = typeof start === "number" ? start : start.cursor;
  let behind = false;
  let unsent = 0;

  const send = (frame: object): void => {
    const text = JSON.stringify(frame);
    unsent += text.length;
    socket.send(text, () => {
      unsent -= text.length;
      if (behind && unsent === 0) setImmediate(advance);
    });
  };
  const skipTo = (sequence: number): void => {
    if (sequence > cursor) send({ kind: "gap", sequence, missingBytes: sequence - cursor });
    cursor = sequence;
  };
  const sendChunk = ({ stream, bytes, cursor: sequence, masked }: Chunk): void => {
    skipTo(Math.max(sequence - bytes.length, cursor));
    const unseen = bytes.subarray(cursor - sequence);
    send({ kind: "output", sequence, stream, data_base64: unseen.toString("base64"), ...maskedMark(masked) });
    cursor = sequence;
  };
  // The bytes that masking holds back are not in the stored chunks yet, so they are merged in from the preview.
  const nextPage = (held: Preview | undefined, limit: number): Chunk[] => {
    const stored = executions.logs.page(row.number, "position", cursor);
    const end = stored.at(-1)?.cursor ?? Number.POSITIVE_INFINITY;
    const between = held?.pieces.filter((piece) => piece.cursor > cursor && piece.cursor < end) ?? [];
    return [...stored, ...between].filter((chunk) => chunk.cursor <= limit).sort(byCursor);
  };
  const catchUp = (live?: Preview): void => {
    const room = (): boolean => unsent < MAX_UNSENT_BYTES;
    for (const piece of live?.pieces ?? []) {
      if (piece.cursor - piece.bytes.length <= cursor && cursor < piece.cursor && room()) sendChunk(piece);
    }
    const { outputBytes, ...record } = executions.describe(executions.get(id));
    const held = run?.preview();
    const limit = Math.min(outputBytes, held?.waitsAt ?? outputBytes);
    while (cursor < limit && room()) {
      const page = nextPage(held, limit);
      if (page.length === 0) skipTo(limit);
      page.forEach(sendChunk);
    }
    behind = cursor < limit;
    if (behind || record.finishedAt === null) return;
    if (record.status === "interrupted") send({ kind: "gap", sequence: cursor, missingBytes: 0, sizeUnknown: true });
    send({ kind: "exit", sequence: cursor, ...Ending.parse(record) });
    socket.close(1000);
  };
  const advance = (live?: Preview): void => {
    if (socket.readyState !== socket.OPEN) return;
    try {
      catchUp(live);
    } catch (error) {
      send({ kind: "error", ...errorAnswer(error).body });
      socket.close(1011);
    }
  };

  const record = executions.describe(row);
  const historyEnd = Math.min(record.outputBytes, run?.preview().waitsAt ?? record.outputBytes);
  send({ kind: "record", record, historyEnd });
  if (typeof start !== "number") {
    const { drawing, cols, rows } = start;
    send({ kind: "screen", sequence: cursor, cols, rows, data_base64: Buffer.from(drawing).toString("base64") });
  }
  if (run) socket.once("close", run.changes.listen(advance));
  advance();
}
