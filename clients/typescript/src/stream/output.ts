import type { OutputChunk, OutputEvent, OutputGap } from "../api/records.ts";
import { gapInPlaceOf } from "../convert/records.ts";
import { Deferred } from "../waiting.ts";

export type StreamName = OutputChunk["stream"];

/** A stream with this much unread is full. */
export const FULL_BYTES = 1024 * 1024;
// What an event costs beside its bytes, so that a flood of tiny ones fills a buffer too.
const EVENT_BYTES = 256;
const SMALL_BYTES = 4096;
const MAX_JOINED_BYTES = 64 * 1024;

/** The gaps that the client made itself, in a stream that nobody read. */
export const skippedGaps = new WeakSet<OutputGap>();

/** The unread events of one stream. */
class Lane {
  readonly events: OutputEvent[] = [];
  weight = 0;
  dropped = false;
  /** How many loops are reading it, and how many are reading the other stream and must not wait for this one. */
  readers = 0;
  bypassers = 0;
  /** The room that the last event's bytes lie at the start of, if they were copied. */
  #slab: Uint8Array | undefined;

  /** Its weight, as far as that may hold the program back. */
  get pressure(): number {
    return this.#bypassed ? 0 : this.weight;
  }

  get #bypassed(): boolean {
    return this.bypassers > 0 && this.readers === 0;
  }

  push(event: OutputEvent): void {
    if (this.dropped) return;
    const last = this.events.at(-1);
    if (this.#bypassed && this.weight >= FULL_BYTES) {
      this.#skip(event, last);
      return;
    }
    // A small view pins the whole buffer that it arrived in, so those that have to wait are copied together.
    const waits = last !== undefined && event.stream !== "gap" && event.bytes.length < SMALL_BYTES;
    this.weight += event.bytes.length;
    if (waits && this.#extend(last, event)) return;
    this.#slab = waits ? event.bytes.slice() : undefined;
    this.events.push(this.#slab ? { ...event, bytes: this.#slab } : event);
    this.weight += EVENT_BYTES;
  }

  shift(): OutputEvent | undefined {
    const event = this.events.shift();
    if (event) this.weight -= event.bytes.length + EVENT_BYTES;
    return event;
  }

  #skip(event: OutputEvent, last: OutputEvent | undefined): void {
    const gap = event.stream === "gap" ? { ...event } : gapInPlaceOf(event);
    if (last?.stream === "gap" && skippedGaps.has(last)) {
      last.missingBytes += gap.missingBytes;
      last.cursor = gap.cursor;
      return;
    }
    skippedGaps.add(gap);
    this.events.push(gap);
    this.weight += EVENT_BYTES;
    this.#slab = undefined;
  }

  #extend(last: OutputEvent, { bytes, cursor }: OutputEvent): boolean {
    const length = last.bytes.length + bytes.length;
    if (!this.#slab || last.cursor !== cursor - bytes.length || length > MAX_JOINED_BYTES) return false;
    if (length > this.#slab.length) {
      this.#slab = new Uint8Array(2 * length);
      this.#slab.set(last.bytes);
    }
    this.#slab.set(bytes, last.bytes.length);
    last.bytes = this.#slab.subarray(0, length);
    last.cursor = cursor;
    return true;
  }
}

/** Output that has arrived and is unread. A gap waits in both streams, since it may hide bytes of either. */
export class Output {
  readonly #lanes = { stdout: new Lane(), stderr: new Lane() };
  readonly #drained: () => void;
  #arrival: Deferred<void> | undefined;
  #ending: { error: unknown } | undefined;
  /** The output before this cursor has been replaced by a terminal's screen. */
  #screenCursor: number | undefined;

  constructor(drained: () => void) {
    this.#drained = drained;
  }

  get full(): boolean {
    return this.#lanes.stdout.pressure >= FULL_BYTES || this.#lanes.stderr.pressure >= FULL_BYTES;
  }

  get weight(): number {
    return this.#lanes.stdout.pressure + this.#lanes.stderr.pressure;
  }

  get unwanted(): boolean {
    return this.#lanes.stdout.dropped && this.#lanes.stderr.dropped;
  }

  get ended(): boolean {
    return this.#ending !== undefined;
  }

  /** Puts `screen` in place of a terminal's output before its cursor. None has been taken yet. */
  beginWith(screen: OutputChunk): void {
    const lane = this.#lanes.stdout;
    const arrived = lane.events.splice(0);
    lane.weight = 0;
    lane.push(screen);
    this.#screenCursor = screen.cursor;
    for (const event of arrived) this.push(event);
    this.#drained();
  }

  push(arrived: OutputEvent): void {
    const event = this.#screenCursor === undefined ? arrived : partAfter(this.#screenCursor, arrived);
    if (!event) return;
    if (event.stream !== "stderr") this.#lanes.stdout.push(event);
    if (event.stream !== "stdout") this.#lanes.stderr.push(event);
    this.wake();
  }

  /** Readers get what has arrived, and then the end or the error. */
  end(error?: unknown): void {
    this.#ending ??= { error };
    this.wake();
  }

  drop(stream: StreamName): void {
    const lane = this.#lanes[stream];
    lane.dropped = true;
    lane.events.length = lane.weight = 0;
    this.wake();
    this.#drained();
  }

  /**
   * Counts a reader of one stream, or of both, until the returned function is called. For one that `bypassesOther`, the
   * other stream holds nothing back while it has no reader: what does not fit in it becomes a gap.
   */
  addReader(stream: StreamName | undefined, bypassesOther: boolean): () => void {
    const count = (change: number): void => {
      for (const [name, lane] of Object.entries(this.#lanes)) {
        if (stream === undefined || name === stream) lane.readers += change;
        else if (bypassesOther) lane.bypassers += change;
      }
    };
    count(1);
    if (bypassesOther) this.#drained();
    return () => count(-1);
  }

  /** The next event of one stream, or of both in log order. Null is the end, and undefined is none yet. */
  take(stream?: StreamName): OutputEvent | null | undefined {
    const event = stream ? this.#lanes[stream].shift() : this.#takeFirst();
    if (event) {
      this.#drained();
      return event;
    }
    if (stream ? this.#lanes[stream].dropped : this.unwanted) return null;
    if (this.#ending?.error) throw this.#ending.error;
    return this.#ending ? null : undefined;
  }

  /** Resolves when `take` is worth another try. */
  changed(): Promise<void> {
    this.#arrival ??= new Deferred();
    return this.#arrival.promise;
  }

  wake(): void {
    this.#arrival?.resolve();
    this.#arrival = undefined;
  }

  #takeFirst(): OutputEvent | undefined {
    const { stdout, stderr } = this.#lanes;
    const [out, err] = [stdout.events[0], stderr.events[0]];
    if (out === err) stderr.shift();
    // A gap of no bytes has the cursor of the output before it.
    const stdoutFirst = out && (!err || out === err || out.cursor < err.cursor || err.stream === "gap");
    return (stdoutFirst ? stdout : stderr).shift();
  }
}

function partAfter(cursor: number, event: OutputEvent): OutputEvent | undefined {
  const length = event.cursor - cursor;
  if (event.stream === "gap") {
    const missingBytes = Math.max(Math.min(event.missingBytes, length), 0);
    return missingBytes > 0 || event.sizeUnknown ? { ...event, missingBytes } : undefined;
  }
  if (length >= event.bytes.length) return event;
  return length > 0 ? { ...event, bytes: event.bytes.subarray(-length) } : undefined;
}
