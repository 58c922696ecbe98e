import type { Budget } from "../budget.ts";
import { type ByteSource, PAGE_BYTES } from "../byte-queue.ts";
import { OutputLog, type Piece, type StreamName } from "./log.ts";
import type { OutputKeeper } from "./output.ts";
import { StreamedOutput } from "./streamed.ts";

export interface CapturedStream {
  bytes: Buffer;
  cut: { offset: number; bytes: number } | undefined;
}

/** An Exec's output: a head that is kept whole, then a tail of the newest bytes. It never blocks the program. */
export class CapturedOutput implements OutputKeeper {
  readonly kind = "captured";
  acknowledged = 0;
  lost = false;
  undelivered = true;
  /** The result was freed. */
  expired = false;
  readonly #head: OutputLog;
  #tail: StreamedOutput | undefined;
  #sealed = false;
  readonly #headBytes: number;
  readonly #totals = { stdout: 0, stderr: 0 };

  constructor(
    private readonly budget: Budget,
    private readonly maxBytes: number,
    private readonly keepsTail: boolean,
  ) {
    this.#head = new OutputLog(budget);
    this.#headBytes = keepsTail ? Math.ceil(maxBytes / 2) : maxBytes;
  }

  get end(): number {
    return (this.#tail ?? this.#head).end;
  }

  get retainedFrom(): number {
    if (this.expired) return this.end;
    return this.#tail?.lost ? this.#tail.retainedFrom : 0;
  }

  /** The program must be stopped. */
  get overflowed(): boolean {
    return this.lost && !this.keepsTail;
  }

  hasRoom(): boolean {
    const head = this.#head;
    if (this.#tail) return this.#tail.hasRoom();
    if (head.mustGrow && head.end < this.#headBytes && !this.budget.canGrow(PAGE_BYTES)) this.#startTail();
    return true;
  }

  fill(stream: StreamName, source: ByteSource): number {
    if (!this.#tail && this.#head.end >= this.#headBytes) this.#startTail();
    const count = this.#tail?.fill(stream, source) ?? this.#head.fillFrom(stream, source, this.#headBytes - this.end);
    if (count > 0) this.#totals[stream] += count;
    this.lost = this.#tail?.lost ?? false;
    return count;
  }

  piece(cursor: number, limit: number, maxBytes: number): Piece {
    if (this.expired) return { kind: "gap", bytes: limit - cursor, cursor: limit };
    return (this.#tail && cursor >= this.#head.end ? this.#tail : this.#head).piece(cursor, limit, maxBytes);
  }

  /** Copies out the result, which from then on counts as delivered. */
  deliver(): Record<StreamName, CapturedStream> {
    const views = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
    const kept = { stdout: 0, stderr: 0 };
    let beforeGap = kept;
    for (let cursor = 0; cursor < this.end; ) {
      const piece = this.piece(cursor, this.end, Infinity);
      cursor = piece.cursor;
      if (piece.kind === "gap") {
        beforeGap = { ...kept };
      } else {
        views[piece.stream].push(...piece.views);
        kept[piece.stream] += piece.bytes;
      }
    }
    this.undelivered = false;
    this.acknowledged = this.end;
    const stream = (name: StreamName): CapturedStream => {
      const missing = this.#totals[name] - kept[name];
      return {
        bytes: Buffer.concat(views[name], kept[name]),
        cut: missing > 0 ? { offset: beforeGap[name], bytes: missing } : undefined,
      };
    };
    return { stdout: stream("stdout"), stderr: stream("stderr") };
  }

  seal(): void {
    this.#head.seal();
    this.#tail?.seal();
    this.#sealed = true;
  }

  abandon(): void {
    this.undelivered = false;
  }

  shed(): void {
    if (this.undelivered || !this.#sealed || this.end === 0) return;
    this.expired = true;
    this.#head.dropTo(this.#head.end);
    this.#tail?.shed();
  }

  #startTail(): void {
    const cursor = this.#head.end;
    const retainBytes = this.keepsTail ? this.maxBytes - cursor : 0;
    this.#tail = new StreamedOutput(this.budget, { windowBytes: Infinity, retainBytes, lossless: false, cursor });
  }
}
