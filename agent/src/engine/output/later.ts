import type { Budget } from "../../memory/budget.ts";
import type { ByteSource } from "../../memory/byte-queue.ts";
import { PAGE_BYTES } from "../../memory/pages.ts";
import type { Slot } from "../../memory/slots.ts";
import { SLOT } from "../slot-layout.ts";
import { OutputLog, type Piece, type StreamName } from "./log.ts";
import type { OutputSink } from "./sink.ts";

/**
 * The "later output": what children print after their execution's own output has ended. It continues the same cursors,
 * but only its newest bytes are kept, and it never blocks the writers.
 */
export class LaterOutput implements OutputSink {
  readonly #log: OutputLog;

  constructor(
    private readonly budget: Budget,
    slot: Slot,
    /** The cursor at which the execution's own output ended. */
    readonly from: number,
    private readonly retainBytes: number,
  ) {
    this.#log = new OutputLog(budget, slot.queueAt(SLOT.laterLog), from);
  }

  get end(): number {
    return this.#log.end;
  }

  get retainedFrom(): number {
    return this.#log.start;
  }

  get holdsMemory(): boolean {
    return this.#log.length > 0;
  }

  hasRoom(): boolean {
    return true;
  }

  fill(stream: StreamName, source: ByteSource): number {
    const log = this.#log;
    // If the log may not grow, its oldest page is dropped to make room for the next.
    if (log.mustGrow && !this.budget.canGrow(PAGE_BYTES)) log.dropTo(log.firstPageEnd);
    const keepsNone = log.length === 0 && !this.budget.fits(PAGE_BYTES, "result");
    const count = log.fillFrom(stream, source, PAGE_BYTES);
    log.dropTo(log.end - (keepsNone ? 0 : this.retainBytes));
    return count;
  }

  piece(cursor: number, limit: number, maxBytes: number): Piece {
    return this.#log.piece(cursor, limit, maxBytes);
  }

  seal(): void {
    this.#log.seal();
  }

  evict(enough: () => boolean = () => false): void {
    while (this.holdsMemory && !enough()) this.#log.dropTo(this.#log.firstPageEnd);
  }
}
