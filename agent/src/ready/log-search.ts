import type { Execution } from "../engine/execution.ts";
import type { StreamName } from "../engine/output/log.ts";
import { Lines } from "./lines.ts";
import type { Matcher } from "./matcher.ts";

const PIECE_BYTES = 16 * 1024;
/** A search that goes on from a cursor reads this much before it, for the beginnings of the lines that were unfinished. */
const LOOK_BACK_BYTES = 256 * 1024;
const STREAMS = ["stdout", "stderr"] as const;

export interface UnfinishedLine {
  line: string;
  /** The cursor after its last byte so far. */
  cursor: number;
}

/** Reads an execution's log line by line. It only peeks, so the log keeps nothing for it and the program never waits. */
export class LogSearch {
  unsearchedBytes = 0;
  #lines: Partial<Record<StreamName, Lines>> = {};
  /** What lies just before the cursor was not read. */
  #afterCut: boolean;
  /** How far each stream has been read. */
  readonly #readTo: Record<StreamName, number> = { stdout: 0, stderr: 0 };
  #cursor: number;
  /** The rest of the piece at which the last slice of work stopped. */
  #rest: { start: number; end: number; lines: ReturnType<Lines["take"]>; stream: StreamName } | undefined;

  /** Only lines that have something after `from` count. */
  constructor(
    private readonly execution: Execution,
    private readonly matcher: Matcher,
    private readonly from: number,
  ) {
    this.#cursor = Math.max(from - LOOK_BACK_BYTES, 0);
    this.#afterCut = this.#cursor > 0;
  }

  /** Where a further search goes on. */
  get cursor(): number {
    return Math.max(this.#cursor, this.from);
  }

  hasReached(cursor: number): boolean {
    return this.#cursor >= cursor;
  }

  /** Reads on until it finds a whole line that matches, the log ends, or `performance.now()` passes `until`. */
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
      // Reading the clock costs more than testing a short line does.
      tested += 16 + (next?.value?.line.length ?? 0);
      if (tested < 1024) continue;
      if (performance.now() >= until) break;
      tested = 0;
    }
    return undefined;
  }

  /** A line that has not ended, and matches as far as it goes. */
  matchUnfinished(): UnfinishedLine | undefined {
    for (const stream of STREAMS) {
      const line = this.#lines[stream]?.unfinished;
      const cursor = this.#readTo[stream];
      if (line !== undefined && cursor > this.from && this.matcher.test(line)) return { line, cursor };
    }
    return undefined;
  }

  /** False at the end of the log. */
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
      // A cut falls inside a line of the stream that was being written. The other stream was most likely between lines.
      const lines = this.#lines[stream] ?? new Lines({ beginsInsideLine: this.#afterCut });
      this.#lines[stream] = lines;
      this.#afterCut = false;
      this.#rest = { start, end, stream, lines: lines.take(views.map((view) => view.toString("latin1")).join("")) };
    }
    return true;
  }
}
