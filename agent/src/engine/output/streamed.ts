import type { Budget } from "../../memory/budget.ts";
import type { ByteSource } from "../../memory/byte-queue.ts";
import { PAGE_BYTES } from "../../memory/pages.ts";
import type { Slot } from "../../memory/slots.ts";
import { SLOT } from "../slot-layout.ts";
import { OutputLog, type Piece, type StreamName } from "./log.ts";
import type { RetainedOutput } from "./sink.ts";

export interface StreamedOptions {
  windowBytes: number;
  retainBytes: number;
  /** In place of `retainBytes` once it has been without an owner. */
  detachedRetainBytes?: number;
  lossless: boolean;
  /** It has been without an owner, although it may have one now. */
  everDetached?: boolean;
  cursor?: number;
}

/** Something in the agent that has yet to read a part of the log. */
export interface LogHold {
  readonly neededFrom: number;
  /** It is so far behind that the program must wait. */
  readonly full: boolean;
  /** Memory is short, so it is to read on as soon as it can. */
  hurry(): void;
}

/** Keeps the newest bytes as history and, while it is lossless, every unacknowledged one. */
export class StreamedOutput implements RetainedOutput {
  readonly kind = "streamed";
  readonly #log: OutputLog;
  #lossless: boolean;
  #everDetached: boolean;
  #hold: LogHold | undefined;

  constructor(
    private readonly budget: Budget,
    private readonly slot: Slot,
    private readonly options: StreamedOptions,
  ) {
    this.#log = new OutputLog(budget, slot.home(SLOT.log), options.cursor);
    this.#lossless = options.lossless;
    this.#everDetached = options.everDetached ?? !options.lossless;
  }

  get acknowledged(): number {
    return this.slot.get(SLOT.acknowledged);
  }

  get lost(): boolean {
    return this.slot.flag(SLOT.lost);
  }

  get #abandoned(): boolean {
    return this.slot.flag(SLOT.abandoned);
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

  get retainBytes(): number {
    const { retainBytes, detachedRetainBytes = retainBytes } = this.options;
    return this.#everDetached ? detachedRetainBytes : retainBytes;
  }

  get undelivered(): boolean {
    return this.#lossless && !this.#abandoned && this.#neededFrom < this.end;
  }

  /** Everything before this is only history. */
  get #neededFrom(): number {
    return this.#lossless ? Math.max(this.acknowledged, this.#log.start) : this.end;
  }

  get #windowLeft(): number {
    return this.options.windowBytes - (this.end - this.#neededFrom);
  }

  get #heldFrom(): number {
    return this.#hold?.neededFrom ?? this.end;
  }

  /** Keeps what `hold` needs. To be called again when that has become less. */
  holdFor(hold: LogHold | undefined): void {
    this.#hold = hold;
    this.#trim();
  }

  hasRoom(): boolean {
    if (this.#windowLeft <= 0 || this.#hold?.full) return false;
    if (!this.#log.mustGrow || this.budget.canGrow(PAGE_BYTES) || !this.#log.mustGrow) return true;
    // Short of memory, the oldest page of history pays for the next one.
    if (this.#log.firstPageEnd > this.#heldFrom) this.#hold?.hurry();
    if (this.#log.firstPageEnd > Math.min(this.#neededFrom, this.#heldFrom)) return false;
    this.#dropTo(this.#log.firstPageEnd);
    return true;
  }

  fill(stream: StreamName, source: ByteSource): number {
    const left = this.#lossless ? this.#windowLeft : 0;
    const count = this.#log.fillFrom(stream, source, left > 0 ? left : PAGE_BYTES);
    this.#trim();
    return count;
  }

  piece(cursor: number, limit: number, maxBytes: number): Piece {
    return this.#log.piece(cursor, limit, maxBytes);
  }

  acknowledge(cursor: number): void {
    this.slot.set(SLOT.acknowledged, Math.max(this.acknowledged, cursor));
    this.#trim();
  }

  /** A new owner: what is still kept from its cursor on is safe until it says otherwise. */
  attach(cursor: number): void {
    this.#lossless = true;
    this.slot.setFlag(SLOT.abandoned, false);
    this.slot.set(SLOT.acknowledged, cursor);
    this.#trim();
  }

  detach(): void {
    this.#lossless = false;
    this.#everDetached = true;
    this.#trim();
  }

  seal(): void {
    this.#log.seal();
  }

  abandon(): void {
    this.slot.setFlag(SLOT.abandoned);
  }

  shed(enough: () => boolean = () => false): void {
    const unneededTo = this.#abandoned ? this.end : this.#neededFrom;
    const to = Math.min(unneededTo, this.#heldFrom);
    while (this.#log.start < to && !enough()) this.#dropTo(Math.min(this.#log.firstPageEnd, to));
    if (unneededTo - to >= PAGE_BYTES && !enough()) this.#hold?.hurry();
  }

  discard(): void {
    this.abandon();
    this.shed();
  }

  #trim(): void {
    this.#dropTo(Math.min(this.#neededFrom, this.#heldFrom, this.end - this.retainBytes));
  }

  #dropTo(cursor: number): void {
    if (cursor <= this.#log.start) return;
    if (cursor > this.acknowledged) this.slot.setFlag(SLOT.lost);
    this.#log.dropTo(cursor);
  }
}
