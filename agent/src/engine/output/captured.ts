import type { Budget } from "../budget.ts";
import { type ByteSource, PAGE_BYTES, readAndDrop } from "../byte-queue.ts";
import type { Call } from "../call.ts";
import { type Excerpt, HeadAndTail } from "./head-and-tail.ts";
import { OutputLog, type Piece, type StreamName } from "./log.ts";
import type { OutputKeeper } from "./output.ts";
import { ResultMemory } from "./result-memory.ts";

/** A stream may always keep this much of its head and tail, however short of memory the agent is. */
const MIN_EXCERPT_BYTES = 8 * 1024;
/** Many short pieces are copied into one, since each view is an object of its own. */
const MIN_VIEW_BYTES = 4096;

/**
 * An Exec's output. Up to its limit it is one log. What comes past the limit is only counted or, if the Exec truncates,
 * each stream keeps its own head and tail from then on, and the log keeps only its newest page for observers.
 */
export class CapturedOutput implements OutputKeeper {
  readonly kind = "captured";
  acknowledged = 0;
  undelivered = true;
  /** The result was freed. */
  expired = false;
  /** The budget ran out before the limit was reached. */
  starved = false;
  readonly #memory: ResultMemory;
  readonly #log: OutputLog;
  #excerpts: Partial<Record<StreamName, HeadAndTail>> | undefined;
  /** Each stream in one piece, for a log in which they alternate often. */
  #copies: Record<StreamName, Buffer> | undefined;
  readonly #totals = { stdout: 0, stderr: 0 };
  #maxBytes: number;
  #sealed = false;
  /** The calls that are sending views of the result. */
  #borrowers = 0;
  #discarded = false;

  constructor(
    private readonly budget: Budget,
    maxBytes: number,
    private readonly truncates: boolean,
  ) {
    this.#maxBytes = maxBytes;
    this.#memory = new ResultMemory(budget);
    this.#log = new OutputLog(this.#memory);
  }

  get end(): number {
    return this.#totals.stdout + this.#totals.stderr;
  }

  get lost(): boolean {
    return this.end > this.#maxBytes;
  }

  get retainedFrom(): number {
    return this.expired || this.overflowed ? this.end : this.#log.start;
  }

  get holdsMemory(): boolean {
    return this.end > 0 && !this.expired;
  }

  /** The program must be stopped. */
  get overflowed(): boolean {
    return this.lost && !this.truncates;
  }

  hasRoom(): boolean {
    if (!this.#log.mustGrow || this.end >= this.#maxBytes) return true;
    const answer = this.#memory.request(this.#maxBytes - this.end);
    if (answer === "refused") {
      this.starved = true;
      this.#maxBytes = this.end;
    }
    return answer !== "wait";
  }

  fill(stream: StreamName, source: ByteSource): number {
    const log = this.#log;
    const from = this.end;
    const room = this.truncates ? PAGE_BYTES : this.#maxBytes - from;
    const count = room > 0 ? log.fillFrom(stream, source, room) : readAndDrop(source);
    if (count <= 0) return count;
    this.#totals[stream] += count;
    if (this.lost && this.truncates) this.#moveToExcerpts(this.#excerpts ? from : 0);
    return count;
  }

  piece(cursor: number, limit: number, maxBytes: number): Piece {
    if (this.expired || cursor >= this.#log.end) return { kind: "gap", bytes: limit - cursor, cursor: limit };
    return this.#log.piece(cursor, limit, maxBytes);
  }

  /** Gives views of the result, which stay valid until `call` closes. From then on it counts as delivered. */
  deliver(call: Call): Record<StreamName, Excerpt> {
    this.undelivered = false;
    this.acknowledged = this.end;
    this.#borrowers++;
    const result = this.#excerpts
      ? { stdout: this.#excerptOf("stdout"), stderr: this.#excerptOf("stderr") }
      : this.#headsOfLog();
    call.onClose(() => {
      this.#borrowers--;
      if (this.#discarded) this.shed();
    });
    return result;
  }

  seal(): void {
    this.#log.seal();
    this.#memory.release();
    this.#sealed = true;
  }

  abandon(): void {
    this.undelivered = false;
  }

  shed(): void {
    if (this.undelivered || !this.#sealed || this.#borrowers > 0 || !this.holdsMemory) return;
    this.expired = true;
    this.#log.dropTo(this.#log.end);
    for (const { capacity } of Object.values(this.#excerpts ?? {})) this.budget.add(-capacity);
    for (const { length } of Object.values(this.#copies ?? {})) this.budget.add(-length);
    this.#excerpts = undefined;
    this.#copies = undefined;
  }

  discard(): void {
    this.#discarded = true;
    this.abandon();
    this.shed();
  }

  /** Made once and shared, so that repeats of the Exec cost nothing more. */
  #roomForCopies(): Record<StreamName, Buffer> {
    const room = (stream: StreamName): Buffer => {
      const buffer = Buffer.allocUnsafeSlow(Math.min(this.#totals[stream], this.#log.length));
      this.budget.add(buffer.length);
      return buffer;
    };
    this.#copies ??= { stdout: room("stdout"), stderr: room("stderr") };
    return this.#copies;
  }

  /** Each stream has half of the limit, and whatever the other does not need. */
  #shareOf(stream: StreamName): number {
    const max = this.#maxBytes;
    if (stream === "stdout") return Math.max(Math.ceil(max / 2), max - this.#totals.stderr);
    return Math.max(Math.floor(max / 2), max - this.#totals.stdout);
  }

  #moveToExcerpts(from: number): void {
    const log = this.#log;
    this.#memory.release();
    this.#excerpts ??= {};
    for (let cursor = from; cursor < log.end; ) {
      const piece = log.piece(cursor, log.end, PAGE_BYTES);
      if (piece.kind === "output") {
        const excerpt = this.#excerpts[piece.stream] ?? this.#newExcerpt(piece.stream);
        this.#excerpts[piece.stream] = excerpt;
        for (const view of piece.views) excerpt.append(view);
      }
      cursor = piece.cursor;
    }
    log.dropTo(log.end - Math.min(this.#maxBytes, PAGE_BYTES));
  }

  #newExcerpt(stream: StreamName): HeadAndTail {
    let capacity = this.#shareOf(stream);
    // The log's pages are about to come free.
    while (capacity > MIN_EXCERPT_BYTES && !this.budget.fits(capacity - this.#log.length, "admission"))
      capacity = Math.floor(capacity / 2);
    this.budget.add(capacity);
    return new HeadAndTail(capacity);
  }

  #excerptOf(stream: StreamName): Excerpt {
    return this.#excerpts?.[stream]?.excerpt(this.#shareOf(stream)) ?? { views: [], cut: undefined };
  }

  #headsOfLog(): Record<StreamName, Excerpt> {
    const log = this.#log;
    const kept = { stdout: 0, stderr: 0 };
    const views = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
    const fragmented = log.switches > 2 + log.length / MIN_VIEW_BYTES;
    const copies = fragmented ? this.#roomForCopies() : undefined;
    for (let cursor = 0; cursor < log.end; ) {
      const piece = log.piece(cursor, log.end, Infinity);
      cursor = piece.cursor;
      if (piece.kind === "gap") continue;
      for (const view of piece.views) {
        if (copies) view.copy(copies[piece.stream], kept[piece.stream]);
        else views[piece.stream].push(view);
        kept[piece.stream] += view.length;
      }
    }
    const head = (stream: StreamName): Excerpt => {
      const missing = this.#totals[stream] - kept[stream];
      return {
        views: copies ? [copies[stream].subarray(0, kept[stream])] : views[stream],
        cut: missing > 0 ? { offset: kept[stream], bytes: missing } : undefined,
      };
    };
    return { stdout: head("stdout"), stderr: head("stderr") };
  }
}
