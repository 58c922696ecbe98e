// Searches the rendered lines of a stored log, ignoring case. It yields to other requests after each block.

import { setImmediate } from "node:timers/promises";
import type { LogTable } from "../store/log-table.ts";
import { type Block, blockBefore, blockFrom, bytesOf } from "./blocks.ts";
import { MAX_SEARCH_CHARACTERS } from "./limits.ts";
import { LinePainter, withoutStyles } from "./line-painter.ts";
import { type Line, paint } from "./lines.ts";

/** Where a block ends inside a long line, this much more is searched, so that no match is lost at the cut. */
const OVERLAP_BYTES = 4 * MAX_SEARCH_CHARACTERS;

export interface Search {
  text: string;
  /**
   * If true, finds the last matching line that begins before `sequence`. Otherwise, the first that begins at or after
   * it.
   */
  backwards: boolean;
  sequence: number;
  signal: AbortSignal;
}

export async function findLine(logs: LogTable, execution: number, search: Search): Promise<Line | undefined> {
  const { backwards, sequence, signal } = search;
  const wanted = search.text.toLowerCase();
  const limit = backwards ? 0 : logs.state(execution).sequence;
  // A forward search may start in the middle of a line, whose remainder must not count as a line. Starting one byte
  // early makes that remainder begin before `sequence`, so the filter below drops it.
  let at = backwards ? sequence : Math.max(sequence - 1, 0);
  while ((backwards ? at > limit : at < limit) && !signal.aborted) {
    const block = (backwards ? blockBefore : blockFrom)(logs, execution, at);
    const found = matchesIn(withOverlap(logs, execution, block), wanted).filter(
      (line) => line.sequence < block.end && (backwards || line.sequence >= sequence),
    );
    if (found.length > 0) return found.at(backwards ? -1 : 0);
    at = backwards ? block.start : block.end;
    await setImmediate();
  }
  return undefined;
}

function withOverlap(logs: LogTable, execution: number, block: Block): Block {
  if (block.chunks.at(-1)?.bytes.at(-1) === 0x0a) return block;
  const more = logs.range(execution, block.end, block.end + OVERLAP_BYTES, OVERLAP_BYTES);
  return { ...block, end: more.at(-1)?.cursor ?? block.end, chunks: [...block.chunks, ...more] };
}

function matchesIn(block: Block, wanted: string): Line[] {
  // Rendering lines is slow, so a plain search of the text first rules out most blocks.
  if (withoutStyles(bytesOf(block.chunks).toString())?.toLowerCase().includes(wanted) === false) return [];
  const textOf = ({ spans }: Line): string => spans.map(({ text }) => text).join("");
  return paint(block, new LinePainter()).filter((line) => textOf(line).toLowerCase().includes(wanted));
}
