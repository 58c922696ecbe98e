// A program's input. Every write names its offset in the input, so a repeated write is recognised and each byte reaches
// the program once and in order.
//
// Bytes that the program has not read yet wait in a queue in the shared memory. A caller may write only up to `limit`,
// which is the count of bytes passed to the program plus the credit. The budget is charged for the whole credit in
// advance, so a write within it never has to wait for memory.
import { WOULD_BLOCK } from "@guestwire/linux";
import { MIN_INPUT_CREDIT_BYTES } from "@guestwire/protocol";
import { Fault } from "../fault.ts";
import type { Budget } from "../memory/budget.ts";
import { ByteQueue, UNCHARGED } from "../memory/byte-queue.ts";
import { PAGE_BYTES } from "../memory/pages.ts";
import type { Slot } from "../memory/slots.ts";
import { SLOT } from "./slot-layout.ts";

/**
 * What an open input reserves for its credit. The extra page is needed because the queue may begin in the middle of a
 * page.
 */
export const OPEN_INPUT_BYTES = MIN_INPUT_CREDIT_BYTES + PAGE_BYTES;
/** The credit grows by this much once the program has read a whole credit's worth, if the budget allows. */
const EXTRA_CREDIT_BYTES = 2 * 1024 * 1024 - MIN_INPUT_CREDIT_BYTES;
/**
 * When the credit grows, the program's stdin pipe is enlarged to this size, so that it takes a whole message at once.
 */
const LARGE_PIPE_BYTES = 512 * 1024;
const EXTRA_COST_BYTES = EXTRA_CREDIT_BYTES + LARGE_PIPE_BYTES;
/**
 * Progress of less than a third of the credit is reported after this delay, so that a keystroke's echo does not queue
 * behind the report.
 */
const REPORT_AFTER_MS = 4;

export interface InputState {
  offset: number;
  limit: number;
  ended: boolean;
  closed: boolean;
}

export interface InputSink {
  /** Returns the count of bytes written, WOULD_BLOCK, or 0 if the input has no reader left. */
  write(bytes: Uint8Array): number;
  whenWritable(handler: (() => void) | undefined): void;
  enlarge?(bytes: number): void;
  close(): void;
}

export class Input {
  /** Incremented whenever readers should be sent the new `state`. */
  version = 0;
  readonly #queue: ByteQueue;
  #sink: InputSink | undefined;
  /** What the budget has been charged for the credit and the enlarged pipe. */
  #reserved = 0;
  #limit = MIN_INPUT_CREDIT_BYTES;
  #reportedLimit = MIN_INPUT_CREDIT_BYTES;
  #reportTimer: NodeJS.Timeout | undefined;

  /**
   * `whole` is the entire input of an Exec, which needs no credit. In a slot from the previous serving process, the
   * input continues where it was, and an Exec's `whole` is empty.
   */
  constructor(
    private readonly budget: Budget,
    private readonly slot: Slot,
    private readonly onChange: () => void,
    whole?: Uint8Array,
  ) {
    this.#queue = new ByteQueue(whole ? budget : UNCHARGED, slot.queueAt(SLOT.input));
    if (whole) {
      this.#queue.append(whole);
      slot.setFlag(SLOT.inputEnded);
    }
    if (this.#closed) this.#queue.dropTo(this.#queue.end);
    if (whole) return;
    this.#limit = this.#queue.start + this.#creditBytes;
    this.#reportedLimit = this.#limit;
    const over = this.#closed || (this.#ended && this.#queue.length === 0);
    if (!over) this.#reserve(OPEN_INPUT_BYTES + (slot.flag(SLOT.extraCredit) ? EXTRA_COST_BYTES : 0));
  }

  get #ended(): boolean {
    return this.slot.flag(SLOT.inputEnded);
  }

  get #closed(): boolean {
    return this.slot.flag(SLOT.inputClosed);
  }

  get #creditBytes(): number {
    return MIN_INPUT_CREDIT_BYTES + (this.slot.flag(SLOT.extraCredit) ? EXTRA_CREDIT_BYTES : 0);
  }

  get state(): InputState {
    return { offset: this.#queue.end, limit: this.#limit, ended: this.#ended, closed: this.#closed };
  }

  connect(sink: InputSink): void {
    this.#sink = sink;
    if (this.#closed) this.#release();
    else this.#flush();
  }

  /**
   * Accepts as much of `data` as the credit allows. Returns true if that was all of it, or if the program will never
   * read the rest.
   */
  write(offset: number, data: Uint8Array, eof: boolean): boolean {
    const accepted = this.#queue.end;
    const total = offset + data.length;
    if (this.#ended && total > accepted) {
      throw new Fault("INVALID_STATE", `input ended at offset ${accepted}, and this write reaches ${total}`, {
        field: "data",
      });
    }
    if (this.#closed) return true;
    if (offset > accepted) {
      const message = `offset ${offset} is past the ${accepted} bytes of input seen: a write was skipped, or the guest was restored from a snapshot`;
      throw new Fault("INTERRUPTED", message, { field: "offset" });
    }
    if (eof && total < accepted) {
      throw new Fault("INVALID_STATE", `input cannot end at ${total}: ${accepted} bytes were accepted`, {
        field: "eof",
      });
    }
    const whole = total <= this.#limit;
    const fresh = data.subarray(accepted - offset, this.#limit - offset);
    if (fresh.length === 0 && (this.#ended || !(eof && whole))) return whole;
    this.#queue.append(fresh.subarray(this.#writeThrough(fresh)));
    this.slot.setFlag(SLOT.inputEnded, eof && whole);
    this.#flush();
    return whole;
  }

  /** Drops the queued input and tells readers that input is closed. Call this when the program can read no more. */
  close(): void {
    if (this.#closed) return;
    this.discard();
    this.#changed();
  }

  /** Like `close`, but readers are not told. */
  discard(): void {
    this.slot.setFlag(SLOT.inputClosed);
    this.#queue.dropTo(this.#queue.end);
    this.#release();
  }

  /**
   * Writes directly to the program as much as it accepts at once, which saves a copy into the queue. If the write
   * fails, the flush that follows fails the same way and handles it.
   */
  #writeThrough(data: Uint8Array): number {
    if (!this.#sink || this.#queue.length > 0 || data.length === 0) return 0;
    const count = Math.max(this.#sink.write(data), 0);
    this.#queue.bypass(count);
    return count;
  }

  #flush(): void {
    const queue = this.#queue;
    const sink = this.#sink;
    while (sink && queue.length > 0) {
      const view = queue.views(queue.start, queue.firstPageEnd)[0] as Buffer;
      const count = sink.write(view);
      if (count === WOULD_BLOCK) break;
      if (count === 0) {
        this.close();
        return;
      }
      queue.dropTo(queue.start + count);
    }
    sink?.whenWritable(queue.length > 0 ? () => this.#flush() : undefined);
    if (!this.#ended) this.#renewCredit();
    else if (queue.length === 0) this.#release();
    if (this.#ended || 3 * (this.#limit - this.#reportedLimit) >= this.#limit - queue.start) this.#changed();
    else this.#reportTimer ??= setTimeout(() => this.#changed(), REPORT_AFTER_MS);
  }

  #renewCredit(): void {
    const read = this.#queue.start;
    if (!this.slot.flag(SLOT.extraCredit) && read >= MIN_INPUT_CREDIT_BYTES && this.budget.canGrow(EXTRA_COST_BYTES)) {
      this.slot.setFlag(SLOT.extraCredit);
      this.#reserve(EXTRA_COST_BYTES);
      this.#sink?.enlarge?.(LARGE_PIPE_BYTES);
    }
    this.#limit = read + this.#creditBytes;
  }

  #release(): void {
    this.#sink?.close();
    this.#sink = undefined;
    this.#reserve(-this.#reserved);
  }

  #reserve(bytes: number): void {
    this.#reserved += bytes;
    this.budget.add(bytes);
  }

  #changed(): void {
    clearTimeout(this.#reportTimer);
    this.#reportTimer = undefined;
    this.#reportedLimit = this.#limit;
    this.version++;
    this.onChange();
  }
}
