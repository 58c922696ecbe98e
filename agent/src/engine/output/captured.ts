// The output of an Exec, which is kept whole until it is delivered in one answer. Up to `maxBytes` it is a single log
// of both streams. What happens past that limit depends on the request:
// - By default the output overflows. The rest is read and counted but not kept, and the run stops the program.
// - If the Exec truncates, each stream gets an excerpt that keeps its head and its tail. The log then keeps only its
//   newest page, for observers.
//
// If the budget runs out before the limit is reached, the size so far becomes the limit.
import type { Call } from "../../call.ts";
import type { Budget } from "../../memory/budget.ts";
import { ByteQueue, type ByteSource, type MemoryAccount, UNCHARGED } from "../../memory/byte-queue.ts";
import { PAGE_BYTES } from "../../memory/pages.ts";
import type { Slot } from "../../memory/slots.ts";
import { SLOT } from "../slot-layout.ts";
import { type Excerpt, HeadAndTail } from "./head-and-tail.ts";
import { OutputLog, type Piece, type StreamName } from "./log.ts";
import { ResultMemory } from "./result-memory.ts";
import type { RetainedOutput } from "./sink.ts";

/** A stream may always keep this much of its head and tail, however short of memory the agent is. */
const MIN_EXCERPT_BYTES = 8 * 1024;
/**
 * If the streams alternate in runs that are shorter than this on average, each stream is copied into a queue of its
 * own. Otherwise the result would need a Buffer object for every run.
 */
const MIN_VIEW_BYTES = 4096;
const STREAMS = ["stdout", "stderr"] as const;

export interface CapturedOptions {
  maxBytes: number;
  truncates: boolean;
}

/** The field of this stream, in a pair of slot fields that begins at `first`. */
function fieldFor(stream: StreamName, first: number): number {
  return stream === "stdout" ? first : first + 1;
}

export class CapturedOutput implements RetainedOutput {
  readonly kind = "captured";
  readonly #memory: ResultMemory;
  readonly #log: OutputLog;
  readonly #truncates: boolean;
  #excerpts: Partial<Record<StreamName, HeadAndTail>> | undefined;
  /** A copy of each stream, made at delivery if the streams alternate often. */
  #copies: Record<StreamName, ByteQueue> | undefined;
  /**
   * Output past the limit passes through these queues and is dropped at once. Their offsets keep its count in the
   * shared memory.
   */
  #dropped: Record<StreamName, ByteQueue> | undefined;
  /** Built at the first delivery, and reused for every retry. */
  #result: Record<StreamName, Excerpt> | undefined;
  readonly #totals = { stdout: 0, stderr: 0 };
  #maxBytes: number;
  #sealed = false;
  /** How many calls are sending views of the result. It cannot be freed until they have closed. */
  #deliveries = 0;
  #discarded = false;

  constructor(
    private readonly budget: Budget,
    private readonly slot: Slot,
    { maxBytes, truncates }: CapturedOptions,
  ) {
    this.#maxBytes = this.outOfBudget ? slot.get(SLOT.outOfBudgetAt) - 1 : maxBytes;
    this.#truncates = truncates;
    this.#memory = new ResultMemory(budget);
    this.#log = new OutputLog(this.#memory, slot.queueAt(SLOT.log));
  }

  /** Continues from what the previous serving process left in the shared memory, whichever step it died in. */
  takeOver(sealed: boolean): void {
    const { slot } = this;
    for (const stream of STREAMS) {
      const capacity = slot.get(fieldFor(stream, SLOT.excerptCapacity)) - 1;
      if (capacity >= 0) this.#addExcerpt(stream, capacity);
    }
    if (sealed) {
      for (const stream of STREAMS) this.#totals[stream] = slot.get(fieldFor(stream, SLOT.total));
      const copies = this.#queuesAt(SLOT.copy, this.budget);
      if (copies.stdout.end + copies.stderr.end > 0) this.#copies = copies;
      this.seal();
      if (this.expired) this.#free();
      return;
    }
    this.#dropped = this.#queuesAt(SLOT.dropped, UNCHARGED);
    for (const stream of STREAMS) {
      const dropped = this.#dropped[stream];
      dropped.dropTo(dropped.end);
      this.#totals[stream] = dropped.end + (this.#excerpts?.[stream]?.total ?? 0);
    }
    for (const { stream, bytes } of this.#log.pieces(this.#excerptedTo)) this.#totals[stream] += bytes;
    if (this.lost && this.#truncates) this.#moveToExcerpts();
  }

  get acknowledged(): number {
    return this.slot.get(SLOT.acknowledged);
  }

  get undelivered(): boolean {
    return !this.slot.flag(SLOT.abandoned);
  }

  /** The result has been evicted. */
  get expired(): boolean {
    return this.slot.flag(SLOT.expired);
  }

  /** Whether the memory budget ran out before the output reached its own limit. */
  get outOfBudget(): boolean {
    return this.slot.get(SLOT.outOfBudgetAt) > 0;
  }

  /** The cursor up to which the log has been added to the excerpts. */
  get #excerptedTo(): number {
    return (this.#excerpts?.stdout?.total ?? 0) + (this.#excerpts?.stderr?.total ?? 0);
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

  /** The output has exceeded its limit and may not be truncated, so the program must be stopped. */
  get overflowed(): boolean {
    return this.lost && !this.#truncates;
  }

  hasRoom(): boolean {
    if (!this.#log.mustGrow || this.end >= this.#maxBytes) return true;
    const answer = this.#memory.request(this.#maxBytes - this.end);
    if (answer === "refused") {
      this.slot.set(SLOT.outOfBudgetAt, this.end + 1);
      this.#maxBytes = this.end;
    }
    return answer !== "wait";
  }

  fill(stream: StreamName, source: ByteSource): number {
    const room = this.#truncates ? PAGE_BYTES : this.#maxBytes - this.end;
    const count = room > 0 ? this.#log.fillFrom(stream, source, room) : this.#readAndDrop(stream, source);
    if (count <= 0) return count;
    this.#totals[stream] += count;
    if (this.lost && this.#truncates) this.#moveToExcerpts();
    return count;
  }

  piece(cursor: number, limit: number, maxBytes: number): Piece {
    if (this.expired || cursor >= this.#log.end) return { kind: "gap", bytes: limit - cursor, cursor: limit };
    return this.#log.piece(cursor, limit, maxBytes);
  }

  /**
   * Returns views of the result, which stay valid until `call` closes. From this point on the result counts as
   * delivered.
   */
  deliver(call: Call): Record<StreamName, Excerpt> {
    this.abandon();
    this.slot.set(SLOT.acknowledged, this.end);
    this.#deliveries++;
    this.#result ??= this.#excerpts
      ? { stdout: this.#excerptOf("stdout"), stderr: this.#excerptOf("stderr") }
      : this.#headsOfLog();
    const result = this.#result;
    call.onClose(() => {
      this.#deliveries--;
      if (this.#discarded) this.evict();
    });
    return result;
  }

  seal(): void {
    for (const stream of STREAMS) {
      this.slot.set(fieldFor(stream, SLOT.total), this.#totals[stream]);
      this.#excerpts?.[stream]?.seal();
    }
    this.#log.seal();
    this.#memory.release();
    this.#sealed = true;
  }

  abandon(): void {
    this.slot.setFlag(SLOT.abandoned);
  }

  evict(): void {
    if (this.undelivered || !this.#sealed || this.#deliveries > 0 || !this.holdsMemory) return;
    this.slot.setFlag(SLOT.expired);
    this.#free();
  }

  discard(): void {
    this.#discarded = true;
    this.abandon();
    this.evict();
  }

  /** How many bytes of this stream are kept: half of the limit, plus whatever the other stream leaves of its half. */
  #shareOf(stream: StreamName): number {
    const max = this.#maxBytes;
    if (stream === "stdout") return Math.max(Math.ceil(max / 2), max - this.#totals.stderr);
    return Math.max(Math.floor(max / 2), max - this.#totals.stdout);
  }

  #free(): void {
    for (const queue of [this.#log, ...Object.values(this.#copies ?? {})]) queue.dropTo(queue.end);
    for (const excerpt of Object.values(this.#excerpts ?? {})) excerpt.free();
    this.#excerpts = undefined;
    this.#result = undefined;
  }

  #queuesAt(first: number, account: MemoryAccount): Record<StreamName, ByteQueue> {
    const queueOf = (stream: StreamName): ByteQueue =>
      new ByteQueue(account, this.slot.queueAt(fieldFor(stream, first)));
    return { stdout: queueOf("stdout"), stderr: queueOf("stderr") };
  }

  #readAndDrop(stream: StreamName, source: ByteSource): number {
    this.#dropped ??= this.#queuesAt(SLOT.dropped, UNCHARGED);
    const dropped = this.#dropped[stream];
    const count = dropped.fill(source, PAGE_BYTES);
    dropped.dropTo(dropped.end);
    return count;
  }

  #moveToExcerpts(): void {
    const log = this.#log;
    this.#memory.release();
    for (const { stream, views } of log.pieces(this.#excerptedTo)) {
      const excerpt = this.#excerpts?.[stream] ?? this.#addExcerpt(stream, this.#affordableCapacity(stream));
      for (const view of views) excerpt.append(view);
    }
    log.dropTo(log.end - Math.min(this.#maxBytes, PAGE_BYTES));
  }

  #affordableCapacity(stream: StreamName): number {
    let capacity = this.#shareOf(stream);
    // The log's pages are about to be freed, so only the difference has to fit.
    while (capacity > MIN_EXCERPT_BYTES && !this.budget.fits(capacity - this.#log.length, "admission"))
      capacity = Math.floor(capacity / 2);
    return capacity;
  }

  #addExcerpt(stream: StreamName, capacity: number): HeadAndTail {
    const { slot } = this;
    slot.set(fieldFor(stream, SLOT.excerptCapacity), capacity + 1);
    const locations = {
      head: slot.queueAt(fieldFor(stream, SLOT.head)),
      tail: slot.queueAt(fieldFor(stream, SLOT.tail)),
    };
    const excerpt = new HeadAndTail(this.budget, capacity, locations);
    this.#excerpts = { ...this.#excerpts, [stream]: excerpt };
    return excerpt;
  }

  #excerptOf(stream: StreamName): Excerpt {
    return this.#excerpts?.[stream]?.excerpt(this.#shareOf(stream)) ?? { views: [], cut: undefined };
  }

  #headsOfLog(): Record<StreamName, Excerpt> {
    const log = this.#log;
    const alternatesOften = log.switches > 2 + log.length / MIN_VIEW_BYTES;
    const views = alternatesOften || this.#copies ? this.#copyStreams() : this.#viewStreams();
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
    this.#copies ??= this.#queuesAt(SLOT.copy, this.budget);
    const copies = this.#copies;
    // If the log and the copies do not both fit, the log is dropped as it is copied, and observers get a gap.
    const keepsLog = this.budget.canGrow(log.length);
    for (const piece of log.pieces(copies.stdout.end + copies.stderr.end)) {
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
