// Turns a part of a stored log into a page of rendered lines, with stdout and stderr interleaved as they were stored.

import { z } from "@hono/zod-openapi";
import type { LogTable } from "../store/log-table.ts";
import { type Block, blockBefore, blockFrom } from "./blocks.ts";
import { PAGE_LINES } from "./limits.ts";
import { LinePainter, Span } from "./line-painter.ts";

export const Line = z
  .object({
    sequence: z.int().describe("Where it begins in the log"),
    spans: z.array(Span),
    missingBytes: z.int().optional().describe("It stands for this much that is no longer kept"),
  })
  .openapi("LogLine");
export type Line = z.infer<typeof Line>;

export const LinePage = z.object({
  lines: z.array(Line),
  start: z.int().describe("The `before` of the page before this one"),
  end: z.int().describe("The `from` of the next page"),
  logEnd: z.int().describe("Where the log ends for now. A last line with no newline may yet grow"),
});
export type LinePage = z.infer<typeof LinePage>;

/** A colour is carried into a page if it was set within this much before the page's block. */
const STYLE_LOOKBACK_BYTES = 4096;

export function linesFrom(logs: LogTable, execution: number, start: number): LinePage {
  const block = blockFrom(logs, execution, start);
  const lines = paint(block, painterAt(logs, execution, start), PAGE_LINES + 1);
  const end = lines.splice(PAGE_LINES)[0]?.sequence ?? block.end;
  return { lines, start, end, logEnd: logs.state(execution).sequence };
}

export function linesBefore(logs: LogTable, execution: number, end: number): LinePage {
  const block = blockBefore(logs, execution, end);
  const lines = paint(block, painterAt(logs, execution, block.start)).slice(-PAGE_LINES);
  return { lines, start: lines[0]?.sequence ?? block.start, end, logEnd: logs.state(execution).sequence };
}

/** The block's lines, or the first `limit` of them. */
export function paint({ start, end, chunks }: Block, painter: LinePainter, limit = Number.POSITIVE_INFINITY): Line[] {
  const lines: Line[] = [];
  let [lineStart, reached] = [start, start];
  const endLine = (): void => {
    if (reached > lineStart) lines.push({ sequence: lineStart, spans: painter.takeLine() });
    lineStart = reached;
  };
  const skipTo = (sequence: number): void => {
    if (sequence === reached) return;
    endLine();
    lines.push({ sequence: reached, spans: [], missingBytes: sequence - reached });
    lineStart = reached = sequence;
  };
  for (const { stream, bytes, cursor } of chunks) {
    skipTo(cursor - bytes.length);
    while (reached < cursor) {
      if (lines.length >= limit) return lines.slice(0, limit);
      const at = bytes.length - (cursor - reached);
      const newline = bytes.indexOf(0x0a, at);
      painter.write(stream, bytes.toString("utf8", at, newline < 0 ? bytes.length : newline));
      reached = newline < 0 ? cursor : reached + (newline + 1 - at);
      if (newline >= 0) endLine();
    }
  }
  endLine();
  skipTo(end);
  return lines.slice(0, limit);
}

function painterAt(logs: LogTable, execution: number, end: number): LinePainter {
  const painter = new LinePainter();
  const start = Math.max(end - STYLE_LOOKBACK_BYTES, 0);
  paint({ start, end, chunks: logs.range(execution, start, end, STYLE_LOOKBACK_BYTES) }, painter);
  return painter;
}
