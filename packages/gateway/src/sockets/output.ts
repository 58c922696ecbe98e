import type { OutputEvent } from "@guestwire/client";
import type { WebSocket } from "ws";
import type { Executions } from "../execs/executions.ts";
import { Ending } from "../execs/record.ts";
import { errorAnswer } from "../http/errors.ts";
import type { Row } from "../store/execution-table.ts";
import type { Chunk } from "../store/log-table.ts";

/** With this much unsent, a socket gets no more live output. It catches up from the stored log. */
const MAX_UNSENT_BYTES = 1024 * 1024;

/** Sends the record, the log from `after`, raw output as it comes, and the ending. It holds up nobody else. */
export function sendOutput(socket: WebSocket, executions: Executions, row: Row, after: number): void {
  const { id } = row.record;
  const run = executions.running.get(id);
  let cursor = after;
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
  const sendChunk = ({ stream, bytes, cursor: sequence }: Omit<Chunk, "bytes"> & { bytes: Uint8Array }): void => {
    skipTo(Math.max(sequence - bytes.length, cursor));
    const unseen = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).subarray(cursor - sequence);
    send({ kind: "output", sequence, stream, data_base64: unseen.toString("base64") });
    cursor = sequence;
  };
  // What redaction holds back is part of the log, though not yet of the stored chunks.
  const nextPage = (): Chunk[] => {
    const stored = executions.logs.page(row.number, "position", cursor);
    const end = stored.at(-1)?.cursor ?? Number.POSITIVE_INFINITY;
    const held = run?.held.pieces.filter((piece) => piece.cursor > cursor && piece.cursor < end) ?? [];
    return [...stored, ...held].sort((one, other) => one.cursor - other.cursor);
  };
  const catchUp = (live?: OutputEvent): void => {
    const room = (): boolean => unsent < MAX_UNSENT_BYTES;
    if (live?.bytes.length && live.stream !== "gap" && live.cursor - live.bytes.length === cursor && room()) {
      sendChunk(live);
    }
    const { outputBytes, ...record } = executions.describe(executions.get(id));
    while (cursor < outputBytes && room()) {
      const page = nextPage();
      if (page.length === 0) skipTo(outputBytes);
      page.forEach(sendChunk);
    }
    behind = cursor < outputBytes;
    if (behind || record.finishedAt === null) return;
    send({ kind: "exit", sequence: cursor, ...Ending.parse(record) });
    socket.close(1000);
  };
  const advance = (live?: OutputEvent): void => {
    if (socket.readyState !== socket.OPEN) return;
    try {
      catchUp(live);
    } catch (error) {
      send({ kind: "error", ...errorAnswer(error).body });
      socket.close(1011);
    }
  };

  send({ kind: "record", record: executions.describe(row) });
  if (run) socket.once("close", run.changes.listen(advance));
  advance();
}
