// The output of an execution that is read while it runs. The log keeps a byte for as long as any of these holds:
// - The execution has an owner, which has not acknowledged the byte. The log is then "lossless". When a whole window is
//   unacknowledged, the log has no room, and the program blocks.
// - The byte is among the newest `retainBytes`. This is history, which is evicted when memory is short.
// - A pin still needs the byte. The screen of a terminal uses one.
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
  /** Replaces `retainBytes` once the execution has been without an owner. */
  detachedRetainBytes?: number;
  lossless: boolean;
  /** The execution has been without an owner, although it may have one again. */
  everDetached?: boolean;
  cursor?: number;
}

/** A reader inside the agent, which keeps the log from dropping the bytes that it has yet to read. */
export interface LogPin {
  readonly neededFrom: number;
  /** The reader is so far behind that the program must wait. */
  readonly full: boolean;
  /** Memory is short, so the reader should catch up as soon as it can. */
  catchUp(): void;
}

export class StreamedOutput implements RetainedOutput {
  readonly kind = "streamed";
  readonly #log: OutputLog;
  #lossless: boolean;
  #everDetached: boolean;
  #pin: LogPin | undefined;

  constructor(
    private readonly budget: Budget,
    private readonly slot: Slot,
    private readonly options: StreamedOptions,
  ) {
    this.#log = new OutputLog(budget, slot.queueAt(SLOT.log), options.cursor);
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

  /**
   * The cursor of the first byte that an owner still needs. Everything before it is only history, and may be dropped.
   */
  get #neededFrom(): number {
    return this.#lossless ? Math.max(this.acknowledged, this.#log.start) : this.end;
  }

  get #windowLeft(): number {
    return this.options.windowBytes - (this.end - this.#neededFrom);
  }

  get #pinnedFrom(): number {
    return this.#pin?.neededFrom ?? this.end;
  }

  /** Sets the pin. Call this again whenever the pin's `neededFrom` has advanced, so that the log is trimmed. */
  setPin(pin: LogPin | undefined): void {
    this.#pin = pin;
    this.#trim();
  }

  hasRoom(): boolean {
    if (this.#windowLeft <= 0 || this.#pin?.full) return false;
    // `mustGrow` is read twice, because asking the budget may evict this very log.
    if (!this.#log.mustGrow || this.budget.canGrow(PAGE_BYTES) || !this.#log.mustGrow) return true;
    // The log may not grow, so its oldest page is dropped to make room for the next, provided that the page is only
    // history.
    if (this.#log.firstPageEnd > this.#pinnedFrom) this.#pin?.catchUp();
    if (this.#log.firstPageEnd > Math.min(this.#neededFrom, this.#pinnedFrom)) return false;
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

  /**
   * Makes the log lossless for a new owner: the retained bytes from `cursor` on are kept until they are acknowledged.
   */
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

  evict(enough: () => boolean = () => false): void {
    const unneededTo = this.#abandoned ? this.end : this.#neededFrom;
    const to = Math.min(unneededTo, this.#pinnedFrom);
    while (this.#log.start < to && !enough()) this.#dropTo(Math.min(this.#log.firstPageEnd, to));
    if (unneededTo - to >= PAGE_BYTES && !enough()) this.#pin?.catchUp();
  }

  discard(): void {
    this.abandon();
    this.evict();
  }

  #trim(): void {
    this.#dropTo(Math.min(this.#neededFrom, this.#pinnedFrom, this.end - this.retainBytes));
  }

  #dropTo(cursor: number): void {
    if (cursor <= this.#log.start) return;
    if (cursor > this.acknowledged) this.slot.setFlag(SLOT.lost);
    this.#log.dropTo(cursor);
  }
}
