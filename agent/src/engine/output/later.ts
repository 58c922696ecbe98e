import type { Budget } from "../../memory/budget.ts";
import type { ByteSource } from "../../memory/byte-queue.ts";
import { PAGE_BYTES } from "../../memory/pages.ts";
import type { Slot } from "../../memory/slots.ts";
import { SLOT } from "../slot-layout.ts";
import { OutputLog, type Piece, type StreamName } from "./log.ts";
import type { OutputSink } from "./sink.ts";

/** What children print after their execution's output has ended. It is history only, and never blocks them. */
export class LaterOutput implements OutputSink {
  readonly #log: OutputLog;

  constructor(
    private readonly budget: Budget,
    slot: Slot,
    /** The cursor at which the execution's own output ended. */
    readonly from: number,
    private readonly retainBytes: number,
  ) {
    this.#log = new OutputLog(budget, slot.home(SLOT.laterLog), from);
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
    // Short of memory, the oldest page pays for the next one.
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

  shed(enough: () => boolean = () => false): void {
    while (this.holdsMemory && !enough()) this.#log.dropTo(this.#log.firstPageEnd);
  }
}
