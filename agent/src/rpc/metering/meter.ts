import type { LimitValues } from "@guestwire/protocol";
import { Call } from "../../call.ts";
import { Fault, limitFacts } from "../../fault.ts";
import { Charge, type Charges, type Priority } from "./charges.ts";
import type { Garbage } from "./garbage.ts";
import type { Peer } from "./peer.ts";
import type { MemoryQueue } from "./queue.ts";

/** A request or an answer above this size is bulk: it must fit in the budget, and takes its turn. */
export const SMALL_BYTES = 64 * 1024;
/** The same for a stream's later messages, which carry the data of work that has been admitted. */
const SMALL_LATER_BYTES = 2 * 1024 * 1024;
/** What a message holds beside the data that its handler has paid for. */
const WRAPPING_BYTES = 4096;
/** The most that a transport takes in of a request that nobody reads: a window and Node's own buffer. */
export const UNREAD_BYTES = 208 * 1024;
/** A caller that moves less than this counts as stalled. */
const PROGRESS_BYTES = 16 * 1024;
/**
 * A message must end in one period of the silence limit, unless its connection has brought this much in it: it may
 * be waiting its turn behind other calls' data.
 */
const CONNECTION_PROGRESS_BYTES = 64 * 1024;

/** What the meters of all calls share. */
export interface SharedByMeters {
  readonly limits: LimitValues;
  readonly charges: Charges;
  readonly queue: MemoryQueue;
  readonly garbage: Garbage;
  startClock(): void;
  forget(meter: Meter): void;
}

export interface MeterOptions {
  peer: Peer;
  /** What the open call costs, whatever its messages are. */
  overheadBytes: number;
  /** Of the call itself, and of its small messages. */
  priority: "ordinary" | "control";
  /** With one, that is the answer and the request is not read. */
  refusal: Fault | undefined;
  /** Cuts the call off without an answer, as a failed connection would. */
  hangUp(): void;
  /** The same while its answer is being sent, where that differs. Returns whether it could be done now. */
  cutOff?: (() => boolean) | undefined;
}

/** Bounds one call's requests and its answer in size, memory and time. It knows no transport. */
export class Meter {
  /** The call as its handler sees it. A deadline ends it before the meter is closed. */
  readonly call = new Call();
  /** Called when a request message is overdue. It must drop the message. */
  onStall: (fault: Fault) => void = () => {};
  /** How long the call has waited for its caller to send or to read, beyond any grace. */
  stalledMs = 0;
  #awaiting: "request" | "reading" | undefined;
  #graceMs = 0;
  #movedBytes = 0;
  #silentMs = 0;
  #requestBytesBefore = 0;
  #messages = 0;
  #message = new Charge();
  /** The part of the message that the handler has paid for. */
  #prepaidBytes = 0;
  #handledBulkBytes = 0;
  readonly #answer = new Charge();
  #pinnedBytes = 0;
  readonly #outgoing = new Charge();
  readonly #life = new Call();

  constructor(
    private readonly meters: SharedByMeters,
    private readonly options: MeterOptions,
    private readonly overhead: Charge,
    readonly order: number,
  ) {
    this.call.onClose(() => meters.queue.withdraw(this));
  }

  get peer(): Peer {
    return this.options.peer;
  }

  get closed(): boolean {
    return this.#life.closed;
  }

  onClose(listener: () => void): void {
    this.#life.onClose(listener);
  }

  get refusal(): Fault | undefined {
    return this.options.refusal;
  }

  /** What the call holds now and will give back without any other call's help. */
  get passingBytes(): number {
    return this.#message.bytes + this.#handledBulkBytes + this.#answer.bytes + this.#pinnedBytes;
  }

  /** A request message is due, or has begun to come. */
  beginMessage(): void {
    if (this.#awaiting) return;
    const prepaid = this.call.prepaidBytes?.() ?? 0;
    this.#prepaidBytes = prepaid > 0 ? prepaid + WRAPPING_BYTES : 0;
    this.#silentMs = 0;
    this.#requestBytesBefore = this.peer.requestBytes;
    this.#await("request");
  }

  /** Refuses a message by its size. */
  checkSize(bytes: number): void {
    const max = this.meters.limits.maxMessageBytes;
    if (bytes <= max) return;
    const message = `the request has ${bytes} bytes or more, and max_message_bytes is ${max}: send the data in pieces`;
    throw new Fault("QUOTA_EXCEEDED", message, limitFacts("maxMessageBytes", max));
  }

  /**
   * Asks for room for the message to hold `bytes` in all. `unreadBytes` is how much more the caller may send
   * meanwhile. A promise means that the call has to wait.
   */
  reserveMessage(bytes: number, unreadBytes: number): Promise<void> | undefined {
    const small = bytes <= (this.#messages === 0 ? SMALL_BYTES : SMALL_LATER_BYTES);
    const priority = small ? this.options.priority : "bulk";
    const unread = Math.min(unreadBytes, UNREAD_BYTES);
    return this.#claim(this.#message, bytes - this.#prepaidBytes, priority, "this request", unread);
  }

  /** Refuses a request that has run further ahead of a waiting reader than its call is charged for. */
  checkUnread(bytes: number): void {
    if (bytes > UNREAD_BYTES + (this.call.prepaidBytes?.() ?? 0))
      throw this.meters.charges.budget.shortage(bytes, "this request");
  }

  /** Gives back what was reserved for the message beyond `bytes`. */
  shrinkMessage(bytes: number): void {
    const total = Math.max(0, bytes - this.#prepaidBytes);
    if (total < this.#message.bytes) this.meters.charges.set(this.#message, total);
  }

  /** With `lent`, the bytes came in a buffer that is used again, and so leave no garbage. */
  received(bytes: number, lent: boolean): void {
    this.peer.requestBytes += bytes;
    if (lent) this.meters.garbage.noteUse(bytes);
    else this.meters.garbage.noteRead(bytes);
    if (this.#awaiting === "request") this.#moved(bytes);
  }

  /** The message goes to its handler. Its charge lasts until the returned function is called, even past the call. */
  handOver(): () => void {
    const charge = this.#message;
    const { bulkBytes } = charge;
    this.#message = new Charge();
    this.#messages++;
    this.#handledBulkBytes += bulkBytes;
    if (this.#awaiting === "request") this.#await(undefined);
    return () => {
      this.#handledBulkBytes -= bulkBytes;
      this.meters.charges.set(charge, 0);
    };
  }

  dropMessage(): void {
    this.meters.queue.withdraw(this);
    this.handOver()();
  }

  /** Asks for room for an answer of this size. A promise means that the call has to wait. */
  reserveAnswer(bytes: number): Promise<void> | undefined {
    return this.#claim(this.#answer, bytes, bytes <= SMALL_BYTES ? this.options.priority : "bulk", "this answer", 0);
  }

  /** An answer of this size was made and dropped. */
  discarded(bytes: number): void {
    this.meters.garbage.noteUse(bytes);
  }

  /** Says what the answer holds. `pinnedBytes` is what it keeps the engine from freeing. */
  holdAnswer(bytes: number, pinnedBytes = 0): void {
    if (this.closed) return;
    const { charges } = this.meters;
    if (bytes > SMALL_BYTES || !charges.raise(this.#answer, bytes, "refusal") || bytes < this.#answer.bytes)
      charges.set(this.#answer, bytes);
    this.#pinnedBytes = pinnedBytes;
  }

  /** Says what a stream holds of a large message on its way out. The budget has been asked for it. */
  holdMessage(bytes: number): void {
    if (!this.closed) this.meters.charges.set(this.#outgoing, bytes);
  }

  /** Only the caller's reading is left. If it does not read, and memory is short, the call is cut off. */
  awaitReading(): void {
    this.#await("reading");
  }

  /** The same for a stream, whose reader may well pause, and so gets longer. */
  awaitStreamReading(): void {
    this.#await("reading", this.meters.limits.silenceMs / 2);
  }

  /** The caller has read this much of the answer. */
  written(bytes: number): void {
    this.meters.garbage.noteUse(bytes);
    if (this.#awaiting === "reading") this.#moved(bytes);
  }

  #moved(bytes: number): void {
    this.#movedBytes += bytes;
    if (this.#movedBytes < PROGRESS_BYTES) return;
    this.#movedBytes = 0;
    this.stalledMs = -this.#graceMs;
  }

  /** Returns whether the call is waiting for its caller. */
  tick(elapsedMs: number): boolean {
    if (!this.#awaiting) return false;
    this.stalledMs += elapsedMs;
    if (this.#awaiting === "reading") return true;
    const { silenceMs } = this.meters.limits;
    // The first tick may come at once, so it does not count.
    if (this.#silentMs < silenceMs) {
      this.#silentMs += elapsedMs;
    } else if (this.peer.requestBytes - this.#requestBytesBefore >= CONNECTION_PROGRESS_BYTES) {
      this.#silentMs = 0;
      this.#requestBytesBefore = this.peer.requestBytes;
    } else {
      const message = `the request made too little progress in ${silenceMs} ms`;
      this.onStall(new Fault("TIMED_OUT", message, limitFacts("silenceMs", silenceMs)));
    }
    return true;
  }

  /** Ends a stalled call, because others need its memory. */
  giveWay(): void {
    if (this.#awaiting === "request") {
      const message = `the request made too little progress in ${this.stalledMs} ms, and other calls need its memory`;
      this.onStall(new Fault("TIMED_OUT", message, limitFacts("memoryBudgetBytes", this.meters.charges.budget.limit)));
      return;
    }
    const { cutOff } = this.options;
    if (cutOff && !cutOff()) return;
    this.peer.unreadAnswers++;
    if (cutOff) this.close();
    else this.hangUp();
  }

  hangUp(): void {
    if (this.closed) return;
    this.options.hangUp();
    this.close();
  }

  close(): void {
    if (this.closed) return;
    this.#life.close();
    this.meters.forget(this);
    this.call.close();
    for (const charge of [this.overhead, this.#message, this.#answer, this.#outgoing])
      this.meters.charges.set(charge, 0);
  }

  #await(what: "request" | "reading" | undefined, graceMs = 0): void {
    this.#awaiting = what;
    this.#graceMs = graceMs;
    this.#movedBytes = 0;
    this.stalledMs = -graceMs;
    if (what) this.meters.startClock();
  }

  #claim(
    charge: Charge,
    total: number,
    priority: Priority,
    what: string,
    unreadBytes: number,
  ): Promise<void> | undefined {
    if (this.call.closed) throw new Fault("ABORTED", "the caller left");
    if (total <= charge.bytes) return undefined;
    // Making room ends stalled calls, and must not take this one for stalled.
    this.stalledMs = 0;
    const waiting = this.meters.queue.claim({ claimant: this, charge, total, priority, what, unreadBytes });
    if (waiting) this.meters.startClock();
    return waiting;
  }
}
