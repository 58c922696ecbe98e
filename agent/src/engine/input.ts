import { WOULD_BLOCK } from "@guestwire/linux";
import { MIN_INPUT_CREDIT_BYTES } from "@guestwire/protocol";
import { Fault } from "../fault.ts";
import type { Budget } from "./budget.ts";
import { ByteQueue } from "./byte-queue.ts";

/** Added to the credit of a program that has read a whole one, if the budget allows. */
const EXTRA_CREDIT_BYTES = 2 * 1024 * 1024 - MIN_INPUT_CREDIT_BYTES;

export interface InputState {
  offset: number;
  limit: number;
  ended: boolean;
  closed: boolean;
}

export interface InputSink {
  /** A count, WOULD_BLOCK, or 0 if nobody will read it. */
  write(from: Uint8Array, offset: number, length: number): number;
  whenWritable(handler: (() => void) | undefined): void;
  close(): void;
}

/** Feeds a program its input: each byte once and in order, however often it is sent. */
export class Input {
  /** Grows with every change of `state`. */
  version = 0;
  readonly #queue: ByteQueue;
  #sink: InputSink | undefined;
  #ended = false;
  #closed = false;
  #extraCredit = 0;
  #limit = MIN_INPUT_CREDIT_BYTES;

  constructor(
    private readonly budget: Budget,
    private readonly onChange: () => void,
  ) {
    this.#queue = new ByteQueue(budget);
  }

  get state(): InputState {
    return { offset: this.#queue.end, limit: this.#limit, ended: this.#ended, closed: this.#closed };
  }

  connect(sink: InputSink): void {
    this.#sink = sink;
    this.#flush();
  }

  /** All of an Exec's input, which needs no credit. */
  preload(data: Uint8Array): void {
    this.#queue.append(data);
    this.#ended = true;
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
    this.#queue.append(fresh);
    this.#ended = eof && whole;
    this.#flush();
    return whole;
  }

  /** The program will read no more. */
  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#queue.dropTo(this.#queue.end);
    this.#release();
    this.#changed();
  }

  #flush(): void {
    const queue = this.#queue;
    const sink = this.#sink;
    while (sink && queue.length > 0) {
      const view = queue.views(queue.start, queue.firstPageEnd)[0] as Buffer;
      const count = sink.write(view, 0, view.length);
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
    this.#changed();
  }

  #renewCredit(): void {
    const read = this.#queue.start;
    if (this.#extraCredit === 0 && read >= MIN_INPUT_CREDIT_BYTES && this.budget.canGrow(EXTRA_CREDIT_BYTES)) {
      this.#extraCredit = EXTRA_CREDIT_BYTES;
      this.budget.add(EXTRA_CREDIT_BYTES);
    }
    this.#limit = read + MIN_INPUT_CREDIT_BYTES + this.#extraCredit;
  }

  #release(): void {
    this.#sink?.close();
    this.#sink = undefined;
    this.budget.add(-this.#extraCredit);
    this.#extraCredit = 0;
  }

  #changed(): void {
    this.version++;
    this.onChange();
  }
}
