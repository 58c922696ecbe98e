import { ByteQueue, type ByteSource, type MemoryAccount, type QueueLocation } from "../../memory/byte-queue.ts";
import { PAGE_BYTES } from "../../memory/pages.ts";

export type StreamName = "stdout" | "stderr";

export type Piece =
  /** `views` are valid only until the log next changes. */
  | { kind: "output"; stream: StreamName; views: Buffer[]; bytes: number; cursor: number }
  | { kind: "gap"; bytes: number; cursor: number; sizeUnknown?: boolean };

/** The memory of one entry in `#switches`: a double, in an array that grows by half at a time. */
const SWITCH_BYTES = 16;
/**
 * When the streams alternate byte by byte, the list of switches takes far more memory than the pages do. So past this
 * many switches, `mustGrow` is always true, which makes the log's user ask the budget before every read.
 */
const UNASKED_SWITCHES = 256;

/**
 * The bytes of stdout and stderr in the order in which they were read. Only the points where the stream switches are
 * recorded, so the memory depends on the count of bytes and not on the count of writes.
 */
export class OutputLog extends ByteQueue {
  /** The cursors at which the log switches between stdout and stderr. */
  readonly #switches: number[] = [];
  #firstStream: StreamName = "stdout";

  constructor(account: MemoryAccount, location: QueueLocation, cursor?: number) {
    super(account, location, cursor);
    for (const page of this.pages)
      for (const { from, marked } of page.recoverRuns()) this.#noteRun(marked ? "stderr" : "stdout", page.base + from);
    this.#forgetPassedSwitches();
  }

  /** How often the stream switches within the retained bytes. */
  get switches(): number {
    return this.#switches.length;
  }

  override get mustGrow(): boolean {
    return super.mustGrow || this.switches > UNASKED_SWITCHES;
  }

  fillFrom(stream: StreamName, source: ByteSource, max: number): number {
    const cursor = this.end;
    const count = this.fill((page, length) => {
      page.beginRun(stream === "stderr");
      const added = source(page, length);
      page.endRun();
      return added;
    }, max);
    if (count > 0) this.#noteRun(stream, cursor);
    return count;
  }

  /** The longest run of one stream from `cursor` up to `limit`, or the gap before the first kept byte. */
  piece(cursor: number, limit: number, maxBytes: number): Piece {
    if (cursor < this.start) {
      const after = Math.min(this.start, limit);
      return { kind: "gap", bytes: after - cursor, cursor: after };
    }
    const passed = this.#switchesUpTo(cursor);
    const to = Math.min(this.#switches[passed] ?? this.end, limit, cursor + maxBytes);
    return {
      kind: "output",
      stream: this.#streamAfter(passed),
      views: this.views(cursor, to),
      bytes: to - cursor,
      cursor: to,
    };
  }

  /** The retained output from `cursor` on, in pieces of at most a page. */
  *pieces(cursor: number): Iterable<Piece & { kind: "output" }> {
    for (let at = cursor; at < this.end; ) {
      const piece = this.piece(at, this.end, PAGE_BYTES - (at % PAGE_BYTES));
      at = piece.cursor;
      if (piece.kind === "output") yield piece;
    }
  }

  override dropTo(cursor: number): void {
    super.dropTo(cursor);
    this.#forgetPassedSwitches();
  }

  #noteRun(stream: StreamName, cursor: number): void {
    if (stream === this.#streamAfter(this.#switches.length)) return;
    this.#switches.push(cursor);
    this.account.add(SWITCH_BYTES);
  }

  #forgetPassedSwitches(): void {
    const passed = this.#switchesUpTo(this.start);
    if (passed === 0) return;
    this.#firstStream = this.#streamAfter(passed);
    this.#switches.splice(0, passed);
    this.account.add(-passed * SWITCH_BYTES);
  }

  #streamAfter(switches: number): StreamName {
    return (switches % 2 === 0) === (this.#firstStream === "stdout") ? "stdout" : "stderr";
  }

  #switchesUpTo(cursor: number): number {
    let low = 0;
    for (let high = this.#switches.length; low < high; ) {
      const middle = (low + high) >>> 1;
      if ((this.#switches[middle] as number) <= cursor) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
