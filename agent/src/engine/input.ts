import { WOULD_BLOCK } from "@guestwire/linux";
import { MIN_INPUT_CREDIT_BYTES } from "@guestwire/protocol";
import { Fault } from "../fault.ts";
import type { Budget } from "../memory/budget.ts";
import { ByteQueue, UNCHARGED } from "../memory/byte-queue.ts";
import { PAGE_BYTES } from "../memory/pages.ts";
import type { Slot } from "../memory/slots.ts";
import { SLOT } from "./slot-layout.ts";

/** What open input reserves for its credit, whose bytes may begin in the middle of a page. */
export const OPEN_INPUT_BYTES = MIN_INPUT_CREDIT_BYTES + PAGE_BYTES;
/** Added to the credit of a program that has read a whole one, if the budget allows. */
const EXTRA_CREDIT_BYTES = 2 * 1024 * 1024 - MIN_INPUT_CREDIT_BYTES;
/** The pipe of such a program is enlarged too, so that it takes a whole message at once. */
const LARGE_PIPE_BYTES = 512 * 1024;
const EXTRA_COST_BYTES = EXTRA_CREDIT_BYTES + LARGE_PIPE_BYTES;
/** Progress of under a third of the credit is told after this, so that a keystroke's echo does not queue behind it. */
const TELL_AFTER_MS = 4;

export interface InputState {
  offset: number;
  limit: number;
  ended: boolean;
  closed: boolean;
}

export interface InputSink {
  /** A count, WOULD_BLOCK, or 0 if nobody will read it. */
  write(bytes: Uint8Array): number;
  whenWritable(handler: (() => void) | undefined): void;
  enlarge?(bytes: number): void;
  close(): void;
}

/** Feeds a program its input: each byte once and in order, however often it is sent. */
export class Input {
  /** Grows when a change of `state` is to be told. */
  version = 0;
  readonly #queue: ByteQueue;
  #sink: InputSink | undefined;
  /** What the budget holds for the credit and the large pipe. It is promised, so it is charged before it is used. */
  #reserved = 0;
  #limit = MIN_INPUT_CREDIT_BYTES;
  #toldLimit = MIN_INPUT_CREDIT_BYTES;
  #telling: NodeJS.Timeout | undefined;

  /**
   * `whole` is all of an Exec's input, which needs no credit. In the slot of an earlier serving process it goes on where
   * that one was, and `whole` is then empty.
   */
  constructor(
    private readonly budget: Budget,
    private readonly slot: Slot,
    private readonly onChange: () => void,
    whole?: Uint8Array,
  ) {
    this.#queue = new ByteQueue(whole ? budget : UNCHARGED, slot.home(SLOT.input));
    if (whole) {
      this.#queue.append(whole);
      slot.setFlag(SLOT.inputEnded);
    }
    if (this.#closed) this.#queue.dropTo(this.#queue.end);
    if (whole) return;
    this.#limit = this.#queue.start + this.#creditBytes;
    this.#toldLimit = this.#limit;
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

  /** Takes as much as the credit allows. True if that was all, or if the rest will never be wanted. */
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

  /** The program will read no more. */
  close(): void {
    if (this.#closed) return;
    this.discard();
    this.#changed();
  }

  /** As `close`, but nobody is told. */
  discard(): void {
    this.slot.setFlag(SLOT.inputClosed);
    this.#queue.dropTo(this.#queue.end);
    this.#release();
  }

  /** Gives the program what it takes at once, which then needs no copy. A refusal is met again by the flush. */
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
    if (this.#ended || 3 * (this.#limit - this.#toldLimit) >= this.#limit - queue.start) this.#changed();
    else this.#telling ??= setTimeout(() => this.#changed(), TELL_AFTER_MS);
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
    clearTimeout(this.#telling);
    this.#telling = undefined;
    this.#toldLimit = this.#limit;
    this.version++;
    this.onChange();
  }
}
