// Opens a meter for each call, and owns what all meters share: the charges, the memory queue, and one timer that finds
// stalled callers.

import type { LimitValues } from "@guestwire/protocol";
import type { Budget } from "../../memory/budget.ts";
import { Charge, Charges } from "./charges.ts";
import { GcScheduler } from "./gc-scheduler.ts";
import { Meter, type MeterOptions } from "./meter.ts";
import { Peer } from "./peer.ts";
import { MemoryQueue } from "./queue.ts";

/** While memory is short, a call is evicted once its caller has neither sent nor read for this long. */
const STALL_LIMIT_MS = 5000;
const TICKS_PER_STALL_LIMIT = 5;
/** The memory that Node and nghttp2 hold for a connection, including a partly received block of headers. */
const CONNECTION_BYTES = 96 * 1024;

export class Meters {
  readonly charges: Charges;
  readonly queue: MemoryQueue;
  readonly gc: GcScheduler;
  readonly #open = new Set<Meter>();
  readonly #stallLimitMs: number;
  readonly #tickMs: number;
  #clock: NodeJS.Timeout | undefined;
  #opened = 0;

  constructor(
    budget: Budget,
    readonly limits: LimitValues,
  ) {
    this.#stallLimitMs = Math.min(STALL_LIMIT_MS, limits.silenceMs / 2);
    this.#tickMs = Math.ceil(this.#stallLimitMs / TICKS_PER_STALL_LIMIT);
    this.charges = new Charges(budget);
    this.gc = new GcScheduler(budget);
    this.queue = new MemoryQueue(this.charges, {
      stallLimitMs: this.#stallLimitMs,
      maxWaitMs: limits.silenceMs,
      soonFreedBytes: (except) => {
        let bytes = budget.borrowed;
        for (const meter of this.#open) if (meter !== except && !this.queue.has(meter)) bytes += meter.transientBytes;
        return bytes;
      },
    });
    budget.onCharge = (bytes) => this.gc.noteUse(bytes);
    budget.onRelease = (bytes) => {
      this.gc.noteRelease(bytes);
      this.queue.reviewSoon();
    };
    budget.endStalledCalls = (enough) => this.#endStalled(this.#stallLimitMs, enough);
  }

  /** Charges for a new connection. Returns undefined if there is no memory for it. */
  connect(): Peer | undefined {
    const peer = new Peer();
    return this.charges.raise(peer.charge, CONNECTION_BYTES, "connection") ? peer : undefined;
  }

  disconnect(peer: Peer): void {
    this.charges.set(peer.charge, 0);
    // The connection's meters are closed here, because Node does not close the HTTP/1.1 responses that are queued
    // behind another.
    setImmediate(() => {
      for (const meter of this.#open) if (meter.peer === peer) meter.close();
    });
  }

  /**
   * Returns undefined if there is not even memory to refuse the call. Otherwise the wire must close the meter when it
   * is done.
   */
  open(options: MeterOptions): Meter | undefined {
    const { charges } = this;
    const { overheadBytes, priority } = options;
    const overhead = new Charge();
    const admit = (): boolean => charges.raise(overhead, overheadBytes, priority);
    let { refusal } = options;
    if (!refusal && !admit()) {
      this.#endStalled(priority === "control" ? this.#tickMs : this.#stallLimitMs, admit);
      if (!admit()) refusal = charges.refusal(overheadBytes, "another call");
    }
    if (refusal && !charges.raise(overhead, overheadBytes, "refusal")) return undefined;
    this.gc.noteUse(overheadBytes);
    const meter = new Meter(this, { ...options, refusal }, overhead, this.#opened++);
    this.#open.add(meter);
    return meter;
  }

  forget(meter: Meter): void {
    this.#open.delete(meter);
  }

  /** Starts the shared timer, which runs only while some call waits for its caller or for memory. */
  startClock(): void {
    this.#clock ??= setInterval(() => this.#tick(), this.#tickMs).unref();
  }

  /**
   * Time is counted in ticks and not by the clock, so that a pause of the agent or of the whole guest is not blamed on
   * a caller.
   */
  #tick(): void {
    let timed = this.queue.size > 0;
    for (const meter of this.#open) if (!this.queue.has(meter) && meter.tick(this.#tickMs)) timed = true;
    if (this.queue.size > 0) this.#endStalled(this.#stallLimitMs, () => false);
    this.queue.tick(this.#tickMs);
    if (timed) return;
    clearInterval(this.#clock);
    this.#clock = undefined;
  }

  #endStalled(longerThanMs: number, enough: () => boolean): void {
    for (const meter of this.#open) {
      if (meter.stalledMs <= longerThanMs || this.queue.has(meter)) continue;
      meter.evict();
      if (enough()) return;
    }
  }
}
