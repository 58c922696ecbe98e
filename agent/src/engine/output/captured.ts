import type { Budget } from "../budget.ts";
import { ByteQueue, type ByteSource, PAGE_BYTES, readAndDrop } from "../byte-queue.ts";
import type { Call } from "../call.ts";
import { type Excerpt, HeadAndTail } from "./head-and-tail.ts";
import { OutputLog, type Piece, type StreamName } from "./log.ts";
import type { OutputKeeper } from "./output.ts";
import { ResultMemory } from "./result-memory.ts";

/** A stream may always keep this much of its head and tail, however short of memory the agent is. */
const MIN_EXCERPT_BYTES = 8 * 1024;
/** Pieces that are shorter on average are copied together, since each view is an object of its own. */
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
  /** Each stream by itself, for a log in which they alternate often. */
  #copies: ByteQueue[] = [];
  /** Made at the first delivery, and shared by every repeat. */
  #result: Record<StreamName, Excerpt> | undefined;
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

  /** About how much memory the result takes. */
  get heldBytes(): number {
    return this.expired ? 0 : Math.min(this.end, this.#maxBytes);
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
    this.#result ??= this.#excerpts
      ? { stdout: this.#excerptOf("stdout"), stderr: this.#excerptOf("stderr") }
      : this.#headsOfLog();
    const result = this.#result;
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
    for (const copy of this.#copies.splice(0)) copy.dropTo(copy.end);
    this.#excerpts = undefined;
    this.#result = undefined;
  }

  discard(): void {
    this.#discarded = true;
    this.abandon();
    this.shed();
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
    for (const piece of log.pieces(from)) {
      const excerpt = this.#excerpts[piece.stream] ?? this.#newExcerpt(piece.stream);
      this.#excerpts[piece.stream] = excerpt;
      for (const view of piece.views) excerpt.append(view);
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
    const views = log.switches > 2 + log.length / MIN_VIEW_BYTES ? this.#copyStreams() : this.#viewStreams();
    const head = (stream: StreamName): Excerpt => {
      const kept = views[stream].reduce((sum, view) => sum + view.length, 0);
      const missing = this.#totals[stream] - kept;
      return { views: views[stream], cut: missing > 0 ? { offset: kept, bytes: missing } : undefined };
    };
    return { stdout: head("stdout"), stderr: head("stderr") };
  }

  #viewStreams(): Record<StreamName, Buffer[]> {
    const views = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
    for (const piece of this.#log.pieces(0)) views[piece.stream].push(...piece.views);
    return views;
  }

  #copyStreams(): Record<StreamName, Buffer[]> {
    const log = this.#log;
    const copies = { stdout: new ByteQueue(this.budget), stderr: new ByteQueue(this.budget) };
    this.#copies = Object.values(copies);
    // With no room for both, the copies take the log's place, and observers get a gap.
    const keepsLog = this.budget.canGrow(log.length);
    for (const piece of log.pieces(0)) {
      for (const view of piece.views) copies[piece.stream].append(view);
      if (!keepsLog && piece.cursor >= log.firstPageEnd) log.dropTo(piece.cursor);
    }
    const whole = (copy: ByteQueue): Buffer[] => {
      copy.seal();
      return copy.views(0, copy.end);
    };
    return { stdout: whole(copies.stdout), stderr: whole(copies.stderr) };
  }
}
