import type { OutputChunk, OutputEvent, OutputGap } from "../api/records.ts";
import { gapInPlaceOf } from "../convert/records.ts";
import { Deferred } from "../waiting.ts";

export type StreamName = OutputChunk["stream"];

/** With this many bytes of stdout or of stderr unread, the owner stops acknowledging. */
export const FULL_BYTES = 1024 * 1024;
// Each event counts as this many bytes more than its data, so that a flood of tiny events also fills a queue.
const EVENT_BYTES = 256;
const SMALL_BYTES = 4096;
const MAX_JOINED_BYTES = 64 * 1024;

/** The gaps that stand for bytes which the client itself dropped, from a stream that nobody was reading. */
export const skippedGaps = new WeakSet<OutputGap>();

/** The unread events of one stream. */
class OutputQueue {
  readonly events: OutputEvent[] = [];
  /** The bytes of the events, plus `EVENT_BYTES` for each. */
  heldBytes = 0;
  dropped = false;
  /**
   * `readers` counts the loops that read this stream. `bypassers` counts those that read the other one and must not
   * wait for this one.
   */
  readers = 0;
  bypassers = 0;
  /**
   * If the last event's bytes were copied, they lie at the start of this buffer, and later small events are appended
   * there.
   */
  #slab: Uint8Array | undefined;

  /** The bytes that count towards blocking the program. A stream that is being bypassed blocks nothing. */
  get blockingBytes(): number {
    return this.#bypassed ? 0 : this.heldBytes;
  }

  get #bypassed(): boolean {
    return this.bypassers > 0 && this.readers === 0;
  }

  push(event: OutputEvent): void {
    if (this.dropped) return;
    const last = this.events.at(-1);
    if (this.#bypassed && this.heldBytes >= FULL_BYTES) {
      this.#skip(event, last);
      return;
    }
    // A small view keeps alive the whole buffer that it arrived in. So small events that have to wait are copied
    // together.
    const waits = last !== undefined && event.stream !== "gap" && event.bytes.length < SMALL_BYTES;
    this.heldBytes += event.bytes.length;
    if (waits && this.#extend(last, event)) return;
    this.#slab = waits ? event.bytes.slice() : undefined;
    this.events.push(this.#slab ? { ...event, bytes: this.#slab } : event);
    this.heldBytes += EVENT_BYTES;
  }

  shift(): OutputEvent | undefined {
    const event = this.events.shift();
    if (event) this.heldBytes -= event.bytes.length + EVENT_BYTES;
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
    this.heldBytes += EVENT_BYTES;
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

/** Output that has arrived and is unread. A gap is queued in both streams, since it may hide bytes of either. */
export class Output {
  readonly #queues = { stdout: new OutputQueue(), stderr: new OutputQueue() };
  readonly #drained: () => void;
  #arrival: Deferred<void> | undefined;
  #ending: { error: unknown } | undefined;
  /** The output before this cursor has been replaced by a terminal's screen. */
  #screenCursor: number | undefined;

  constructor(drained: () => void) {
    this.#drained = drained;
  }

  get full(): boolean {
    return this.#queues.stdout.blockingBytes >= FULL_BYTES || this.#queues.stderr.blockingBytes >= FULL_BYTES;
  }

  get heldBytes(): number {
    return this.#queues.stdout.blockingBytes + this.#queues.stderr.blockingBytes;
  }

  get unwanted(): boolean {
    return this.#queues.stdout.dropped && this.#queues.stderr.dropped;
  }

  get ended(): boolean {
    return this.#ending !== undefined;
  }

  /** Puts `screen` in place of a terminal's output before its cursor. None has been taken yet. */
  beginWith(screen: OutputChunk): void {
    const queue = this.#queues.stdout;
    const arrived = queue.events.splice(0);
    queue.heldBytes = 0;
    queue.push(screen);
    this.#screenCursor = screen.cursor;
    for (const event of arrived) this.push(event);
    this.#drained();
  }

  push(arrived: OutputEvent): void {
    const event = this.#screenCursor === undefined ? arrived : partAfter(this.#screenCursor, arrived);
    if (!event) return;
    if (event.stream !== "stderr") this.#queues.stdout.push(event);
    if (event.stream !== "stdout") this.#queues.stderr.push(event);
    this.wake();
  }

  /** Readers get what has arrived, and then the end or the error. */
  end(error?: unknown): void {
    this.#ending ??= { error };
    this.wake();
  }

  drop(stream: StreamName): void {
    const queue = this.#queues[stream];
    queue.dropped = true;
    queue.events.length = queue.heldBytes = 0;
    this.wake();
    this.#drained();
  }

  /**
   * Counts a reader of one stream, or of both, until the returned function is called. With `bypassesOther`, the other
   * stream cannot block the program while it has no reader of its own: the bytes that do not fit in its queue become a
   * gap.
   */
  addReader(stream: StreamName | undefined, bypassesOther: boolean): () => void {
    const count = (change: number): void => {
      for (const [name, queue] of Object.entries(this.#queues)) {
        if (stream === undefined || name === stream) queue.readers += change;
        else if (bypassesOther) queue.bypassers += change;
      }
    };
    count(1);
    if (bypassesOther) this.#drained();
    return () => count(-1);
  }

  /**
   * The next event of one stream, or of both in log order. It is null at the end, and undefined if none has arrived
   * yet.
   */
  take(stream?: StreamName): OutputEvent | null | undefined {
    const event = stream ? this.#queues[stream].shift() : this.#takeFirst();
    if (event) {
      this.#drained();
      return event;
    }
    if (stream ? this.#queues[stream].dropped : this.unwanted) return null;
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
    const { stdout, stderr } = this.#queues;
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
