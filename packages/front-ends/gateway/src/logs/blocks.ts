// Reads a stored log in blocks of whole lines, so that a reader can start anywhere and go in either direction. All
// offsets here are sequences (see store/log-table.ts).

import type { Chunk, LogTable } from "../store/log-table.ts";
import { BLOCK_BYTES } from "./limits.ts";

/** A cut in a long line moves by up to this much, so that it does not fall inside an escape sequence. */
const ESCAPE_BYTES = 64;
const [NEWLINE, ESCAPE] = [0x0a, 0x1b];

/** The log from the sequence `start` to the sequence `end`. Any part of it that the chunks do not cover was dropped. */
export interface Block {
  start: number;
  end: number;
  chunks: Chunk[];
}

export function blockFrom(logs: LogTable, execution: number, start: number): Block {
  const logEnd = logs.state(execution).sequence;
  const chunks = logs.range(execution, start, logEnd, BLOCK_BYTES);
  const bytes = bytesOf(chunks);
  if (bytes.length < BLOCK_BYTES) return { start, end: logEnd, chunks };
  const end = sequenceAt(chunks, bytes.lastIndexOf(NEWLINE) + 1 || safeCut(bytes, bytes.length - 1));
  return slice({ start, end: logEnd, chunks }, start, end);
}

export function blockBefore(logs: LogTable, execution: number, end: number): Block {
  const earliest = logs.stepBack(execution, end, BLOCK_BYTES);
  const block = { start: earliest, end, chunks: logs.range(execution, earliest, end, BLOCK_BYTES) };
  if (earliest === 0) return block;
  const bytes = bytesOf(block.chunks);
  const lineStart = bytes.subarray(0, -1).indexOf(NEWLINE) + 1;
  return slice(block, sequenceAt(block.chunks, lineStart || safeCut(bytes, ESCAPE_BYTES + 1)), end);
}

export function bytesOf(chunks: Chunk[]): Buffer {
  return Buffer.concat(chunks.map(({ bytes }) => bytes));
}

/** The nearest offset up to `wanted` that is inside neither a character nor an escape sequence. */
function safeCut(bytes: Buffer, wanted: number): number {
  const lastEscape = bytes.lastIndexOf(ESCAPE, wanted);
  if (lastEscape > 0 && wanted - lastEscape < ESCAPE_BYTES) return lastEscape;
  let at = wanted;
  while (at > wanted - 3 && ((bytes[at] ?? 0) & 0xc0) === 0x80) at--;
  return at;
}

/** The sequence after the first `count` bytes of the chunks. */
function sequenceAt(chunks: Chunk[], count: number): number {
  let left = count;
  for (const { bytes, cursor } of chunks) {
    if (left <= bytes.length) return cursor - bytes.length + left;
    left -= bytes.length;
  }
  throw new RangeError(`the chunks hold fewer than ${count} bytes`);
}

function slice(block: Block, start: number, end: number): Block {
  const chunks = block.chunks.flatMap((chunk) => {
    const first = chunk.cursor - chunk.bytes.length;
    const bytes = chunk.bytes.subarray(Math.max(start - first, 0), Math.max(end - first, 0));
    return bytes.length > 0 ? [{ ...chunk, bytes, cursor: Math.min(chunk.cursor, end) }] : [];
  });
  return { start, end, chunks };
}
