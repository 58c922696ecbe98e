// A meter bounds the memory and the time that one call may take, on any wire.
//
// Memory. A call has four charges: its fixed overhead, the request message that is being read, its answer, and a large
// stream message on its way out. The `reserve` methods ask for memory before it is used, and may have to wait in the
// `MemoryQueue`. The `hold` methods record memory that is in use already, and never wait. A request message's charge
// passes to its handler at `handOver`.
//
// Time. While a call waits for its caller, either to send the rest of a request or to read an answer, the meter counts
// how long the caller has made no progress. A request that stays incomplete for the silence limit fails. A caller that
// stalls for a shorter time is harmless until memory runs short, and then `Meters` evicts its call.

import type { LimitValues } from "@guestwire/protocol";
import { REQUEST_WINDOW_BYTES } from "@guestwire/transport/frames";
import { Call } from "../../call.ts";
import { Fault, limitFacts } from "../../fault.ts";
import { Charge, type Charges, type Priority } from "./charges.ts";
import type { GcScheduler } from "./gc-scheduler.ts";
import type { Peer } from "./peer.ts";
import type { MemoryQueue } from "./queue.ts";

/**
 * A request or an answer above this size is "bulk": it cannot use the spare pool, and queues behind other bulk claims.
 */
export const SMALL_BYTES = 64 * 1024;
/**
 * The same threshold for a stream's messages after the first. It is higher, because they carry data for work that was
 * already admitted.
 */
const SMALL_LATER_BYTES = 2 * 1024 * 1024;
/** An allowance for a message's other fields, beyond the data that its handler has prepaid. */
const WRAPPING_BYTES = 4096;
/**
 * The most that a transport buffers of a request that is not being read: one flow-control window, plus Node's own
 * buffer.
 */
export const UNREAD_BYTES = REQUEST_WINDOW_BYTES + 16 * 1024;
/** A caller must send or read this much to reset its stall timer. */
const PROGRESS_BYTES = 16 * 1024;
/**
 * A request message must be complete within the silence limit, unless its connection has delivered this much in that
 * time. The message may then be queued behind other calls' data, so it gets another period.
 */
const CONNECTION_PROGRESS_BYTES = 64 * 1024;

/** What the meters of all calls share. */
export interface SharedByMeters {
  readonly limits: LimitValues;
  readonly charges: Charges;
  readonly queue: MemoryQueue;
  readonly gc: GcScheduler;
  startClock(): void;
  forget(meter: Meter): void;
}

export interface MeterOptions {
  peer: Peer;
  /** The fixed memory cost of the open call, whatever its messages are. */
  overheadBytes: number;
  /** The priority of the call's overhead and of its small messages. */
  priority: "ordinary" | "control";
  /** If set, the call is answered with this error, and its request is not read. */
  refusal: Fault | undefined;
  /** Cuts the call off without an answer, as a failed connection would. */
  hangUp(): void;
  /**
   * Used instead of `hangUp` to evict a call whose answer is being sent, on a wire where that differs. Returns false if
   * it cannot be done yet.
   */
  cutOff?: (() => boolean) | undefined;
}

export class Meter {
  /** The handler's view of the call. When a deadline passes, this is closed before the meter is. */
  readonly call = new Call();
  /** Called when a request message is overdue. The handler must drop the message. */
  onStall: (fault: Fault) => void = () => {};
  /** How long the caller has made no progress in sending or reading. It is negative during a grace period. */
  stalledMs = 0;
  #awaiting: "request" | "reading" | undefined;
  #graceMs = 0;
  #movedBytes = 0;
  #silentMs = 0;
  #requestBytesBefore = 0;
  #messages = 0;
  #message = new Charge();
  /**
   * The part of the current message that the handler has already charged to the budget, for example as input credit.
   */
  #prepaidBytes = 0;
  #handledBulkBytes = 0;
  readonly #answer = new Charge();
  #pinnedBytes = 0;
  readonly #outgoing = new Charge();
  readonly #lifetime = new Call();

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
    return this.#lifetime.closed;
  }

  onClose(listener: () => void): void {
    this.#lifetime.onClose(listener);
  }

  get refusal(): Fault | undefined {
    return this.options.refusal;
  }

  /** The memory that the call holds now and will release without depending on any other call. */
  get transientBytes(): number {
    return this.#message.bytes + this.#handledBulkBytes + this.#answer.bytes + this.#pinnedBytes;
  }

  /** Starts the timer for a request message that is due or has begun to arrive. */
  beginMessage(): void {
    if (this.#awaiting) return;
    const prepaid = this.call.prepaidBytes?.() ?? 0;
    this.#prepaidBytes = prepaid > 0 ? prepaid + WRAPPING_BYTES : 0;
    this.#silentMs = 0;
    this.#requestBytesBefore = this.peer.requestBytes;
    this.#await("request");
  }

  /** Throws if a message of this size exceeds `max_message_bytes`. */
  checkSize(bytes: number): void {
    const max = this.meters.limits.maxMessageBytes;
    if (bytes <= max) return;
    const message = `the request has ${bytes} bytes or more, and max_message_bytes is ${max}: send the data in pieces`;
    throw new Fault("QUOTA_EXCEEDED", message, limitFacts("maxMessageBytes", max));
  }

  /**
   * Reserves `bytes` in total for the current request message. Returns a promise only if the call has to wait.
   * `unreadBytes` is how much more the caller may send during that wait.
   */
  reserveMessage(bytes: number, unreadBytes: number): Promise<void> | undefined {
    const small = bytes <= (this.#messages === 0 ? SMALL_BYTES : SMALL_LATER_BYTES);
    const priority = small ? this.options.priority : "bulk";
    const unread = Math.min(unreadBytes, UNREAD_BYTES);
    return this.#claim(this.#message, bytes - this.#prepaidBytes, priority, "this request", unread);
  }

  /** Throws if the caller has sent more bytes ahead of a paused reader than the call is charged for. */
  checkUnread(bytes: number): void {
    if (bytes > UNREAD_BYTES + (this.call.prepaidBytes?.() ?? 0))
      throw this.meters.charges.refusal(bytes, "this request");
  }

  /** Lowers the current message's reservation to `bytes`. */
  shrinkMessage(bytes: number): void {
    const total = Math.max(0, bytes - this.#prepaidBytes);
    if (total < this.#message.bytes) this.meters.charges.set(this.#message, total);
  }

  /**
   * Reports request bytes that have arrived. If `lent` is true they came in a reused buffer, and so leave no garbage.
   */
  received(bytes: number, lent: boolean): void {
    this.peer.requestBytes += bytes;
    if (lent) this.meters.gc.noteUse(bytes);
    else this.meters.gc.noteRead(bytes);
    if (this.#awaiting === "request") this.#moved(bytes);
  }

  /**
   * Passes the current message's charge to its handler. The charge lasts until the returned function is called, even
   * after the call has closed.
   */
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

  /** Reserves memory for an answer of this size. Returns a promise only if the call has to wait. */
  reserveAnswer(bytes: number): Promise<void> | undefined {
    return this.#claim(this.#answer, bytes, bytes <= SMALL_BYTES ? this.options.priority : "bulk", "this answer", 0);
  }

  /** Reports that an answer of this size was created and then discarded. */
  discarded(bytes: number): void {
    this.meters.gc.noteUse(bytes);
  }

  /**
   * Records the memory that the answer holds. `pinnedBytes` is engine memory that cannot be freed until the answer has
   * been sent.
   */
  holdAnswer(bytes: number, pinnedBytes = 0): void {
    if (this.closed) return;
    const { charges } = this.meters;
    if (bytes > SMALL_BYTES || !charges.raise(this.#answer, bytes, "refusal") || bytes < this.#answer.bytes)
      charges.set(this.#answer, bytes);
    this.#pinnedBytes = pinnedBytes;
  }

  /**
   * Records the memory that a large outgoing stream message holds. The caller must have checked that the budget has
   * room.
   */
  holdMessage(bytes: number): void {
    if (!this.closed) this.meters.charges.set(this.#outgoing, bytes);
  }

  /**
   * Starts the stall timer for reading the answer. If the caller does not read and memory is short, the call is
   * evicted.
   */
  awaitReading(): void {
    this.#await("reading");
  }

  /** Like `awaitReading`, with a grace period, because it is normal for the reader of a stream to pause. */
  awaitStreamReading(): void {
    this.#await("reading", this.meters.limits.silenceMs / 2);
  }

  /** Reports that this much of the answer has been written to the caller. */
  written(bytes: number): void {
    this.meters.gc.noteUse(bytes);
    if (this.#awaiting === "reading") this.#moved(bytes);
  }

  #moved(bytes: number): void {
    this.#movedBytes += bytes;
    if (this.#movedBytes < PROGRESS_BYTES) return;
    this.#movedBytes = 0;
    this.stalledMs = -this.#graceMs;
  }

  /** Advances the call's timers. Returns whether the call is waiting for its caller. */
  tick(elapsedMs: number): boolean {
    if (!this.#awaiting) return false;
    this.stalledMs += elapsedMs;
    if (this.#awaiting === "reading") return true;
    const { silenceMs } = this.meters.limits;
    // The limit is compared before the tick is added, because the first tick may come right after the message began.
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

  /** Ends a stalled call, because other calls need its memory. */
  evict(): void {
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
    this.#lifetime.close();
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
    // Making room evicts stalled calls, and must not mistake this call for one.
    this.stalledMs = 0;
    const waiting = this.meters.queue.claim({ claimant: this, charge, total, priority, what, unreadBytes });
    if (waiting) this.meters.startClock();
    return waiting;
  }
}
