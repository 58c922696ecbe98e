// What the meters of all calls share: the charges, the queue, and one clock for callers that have stalled.

import type { LimitValues } from "@guestwire/protocol";
import type { Budget } from "../../memory/budget.ts";
import { Charge, Charges } from "./charges.ts";
import { Garbage } from "./garbage.ts";
import { Meter, type MeterOptions } from "./meter.ts";
import { Peer } from "./peer.ts";
import { MemoryQueue } from "./queue.ts";

/** While memory is short, a call is ended once its caller has neither sent nor read for this long. */
const PATIENCE_MS = 5000;
const TICKS_OF_PATIENCE = 5;
/** What Node and nghttp2 hold for a connection, with a block of headers that has half come. */
const CONNECTION_BYTES = 96 * 1024;

export class Meters {
  readonly charges: Charges;
  readonly queue: MemoryQueue;
  readonly garbage: Garbage;
  readonly #open = new Set<Meter>();
  readonly #patienceMs: number;
  readonly #tickMs: number;
  #clock: NodeJS.Timeout | undefined;
  #opened = 0;

  constructor(
    budget: Budget,
    readonly limits: LimitValues,
  ) {
    this.#patienceMs = Math.min(PATIENCE_MS, limits.silenceMs / 2);
    this.#tickMs = Math.ceil(this.#patienceMs / TICKS_OF_PATIENCE);
    this.charges = new Charges(budget);
    this.garbage = new Garbage(budget);
    this.queue = new MemoryQueue(this.charges, {
      patienceMs: this.#patienceMs,
      maxWaitMs: limits.silenceMs,
      comingBytes: (except) => {
        let bytes = budget.borrowed;
        for (const meter of this.#open) if (meter !== except && !this.queue.has(meter)) bytes += meter.passingBytes;
        return bytes;
      },
    });
    budget.onCharge = (bytes) => this.garbage.noteUse(bytes);
    budget.onRelease = (bytes) => {
      this.garbage.noteRelease(bytes);
      this.queue.reviewSoon();
    };
    budget.endStalledCalls = (enough) => this.#endStalled(this.#patienceMs, enough);
  }

  /** Returns nothing if there is no memory for another connection. */
  connect(): Peer | undefined {
    const peer = new Peer();
    return this.charges.raise(peer.charge, CONNECTION_BYTES, "connection") ? peer : undefined;
  }

  disconnect(peer: Peer): void {
    this.charges.set(peer.charge, 0);
    // Node does not close the responses that wait behind another on an HTTP/1.1 connection.
    setImmediate(() => {
      for (const meter of this.#open) if (meter.peer === peer) meter.close();
    });
  }

  /** Returns nothing if there is no memory even to refuse the call. The transport must close the meter. */
  open(options: MeterOptions): Meter | undefined {
    const { charges } = this;
    const { overheadBytes, priority } = options;
    const overhead = new Charge();
    const admit = (): boolean => charges.raise(overhead, overheadBytes, priority);
    let { refusal } = options;
    if (!refusal && !admit()) {
      this.#endStalled(priority === "control" ? this.#tickMs : this.#patienceMs, admit);
      if (!admit()) refusal = charges.budget.shortage(overheadBytes, "another call");
    }
    if (refusal && !charges.raise(overhead, overheadBytes, "refusal")) return undefined;
    this.garbage.noteUse(overheadBytes);
    const meter = new Meter(this, { ...options, refusal }, overhead, this.#opened++);
    this.#open.add(meter);
    return meter;
  }

  forget(meter: Meter): void {
    this.#open.delete(meter);
  }

  /** The clock runs while any call waits for its caller or for memory. */
  startClock(): void {
    this.#clock ??= setInterval(() => this.#tick(), this.#tickMs).unref();
  }

  /** Time is counted in ticks, so that a pause of the agent or of the whole guest is not held against a caller. */
  #tick(): void {
    let timed = this.queue.size > 0;
    for (const meter of this.#open) if (!this.queue.has(meter) && meter.tick(this.#tickMs)) timed = true;
    if (this.queue.size > 0) this.#endStalled(this.#patienceMs, () => false);
    this.queue.tick(this.#tickMs);
    if (timed) return;
    clearInterval(this.#clock);
    this.#clock = undefined;
  }

  #endStalled(longerThanMs: number, enough: () => boolean): void {
    for (const meter of this.#open) {
      if (meter.stalledMs <= longerThanMs || this.queue.has(meter)) continue;
      meter.giveWay();
      if (enough()) return;
    }
  }
}
