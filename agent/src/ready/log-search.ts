import type { Execution } from "../engine/execution.ts";
import type { StreamName } from "../engine/output/log.ts";
import { Lines } from "./lines.ts";
import type { Matcher } from "./matcher.ts";

const PIECE_BYTES = 16 * 1024;
/**
 * A search that resumes at a cursor starts reading this far before it, to find the beginnings of the lines that were
 * incomplete there.
 */
const LOOK_BACK_BYTES = 256 * 1024;
const STREAMS = ["stdout", "stderr"] as const;

export interface UnfinishedLine {
  line: string;
  /** The cursor after the last byte of the line that has been read so far. */
  cursor: number;
}

/**
 * Searches an execution's log line by line. It only peeks at the log, so it retains no output and never blocks the
 * program.
 */
export class LogSearch {
  unsearchedBytes = 0;
  #lines: Partial<Record<StreamName, Lines>> = {};
  /**
   * True if the bytes just before the cursor were not read, so that the next bytes may begin in the middle of a line.
   */
  #afterCut: boolean;
  /** How far each stream has been read. */
  readonly #readTo: Record<StreamName, number> = { stdout: 0, stderr: 0 };
  #cursor: number;
  /** The unprocessed rest of the piece in which the last `advance` stopped. */
  #rest: { start: number; end: number; lines: ReturnType<Lines["take"]>; stream: StreamName } | undefined;

  /** A line counts only if it extends past the cursor `from`. */
  constructor(
    private readonly execution: Execution,
    private readonly matcher: Matcher,
    private readonly from: number,
  ) {
    this.#cursor = Math.max(from - LOOK_BACK_BYTES, 0);
    this.#afterCut = this.#cursor > 0;
  }

  /** The cursor at which a later search should resume. */
  get cursor(): number {
    return Math.max(this.#cursor, this.from);
  }

  hasReached(cursor: number): boolean {
    return this.#cursor >= cursor;
  }

  /**
   * Searches on, and returns the first whole line that matches. It also stops at the end of the log, and when
   * `performance.now()` passes `until`.
   */
  advance(until: number): string | undefined {
    let tested = 0;
    while (this.#rest || this.#takePiece()) {
      const rest = this.#rest;
      const next = rest?.lines.next();
      if (rest && next) {
        this.#cursor = next.done ? rest.end : rest.start + next.value.used;
        this.#readTo[rest.stream] = this.#cursor;
        if (next.done) this.#rest = undefined;
        else if (this.#cursor > this.from && this.matcher.test(next.value.line)) return next.value.line;
      }
      // The clock is read only now and then, because that costs more than testing a short line.
      tested += 16 + (next?.value?.line.length ?? 0);
      if (tested < 1024) continue;
      if (performance.now() >= until) break;
      tested = 0;
    }
    return undefined;
  }

  /** Returns an incomplete last line, if it matches so far. */
  matchUnfinished(): UnfinishedLine | undefined {
    for (const stream of STREAMS) {
      const line = this.#lines[stream]?.unfinished;
      const cursor = this.#readTo[stream];
      if (line !== undefined && cursor > this.from && this.matcher.test(line)) return { line, cursor };
    }
    return undefined;
  }

  /** Loads the next piece of the log. Returns false at the end of the log. */
  #takePiece(): boolean {
    const start = this.#cursor;
    const { logEnd } = this.execution;
    if (start >= logEnd) return false;
    const piece = this.execution.peek(start, logEnd, PIECE_BYTES);
    if (piece.kind === "gap") {
      this.unsearchedBytes += Math.max(piece.cursor - this.cursor, 0);
      this.#cursor = piece.cursor;
      this.#lines = {};
      this.#afterCut = true;
    } else {
      const { stream, views, cursor: end } = piece;
      // After a cut, the stream that continues is probably in the middle of a line, and the other stream probably is
      // not.
      const lines = this.#lines[stream] ?? new Lines({ beginsInsideLine: this.#afterCut });
      this.#lines[stream] = lines;
      this.#afterCut = false;
      this.#rest = { start, end, stream, lines: lines.take(views.map((view) => view.toString("latin1")).join("")) };
    }
    return true;
  }
}
