import type { Budget } from "../engine/budget.ts";
import { BufferPool } from "../engine/buffer-pool.ts";
import type { Reader } from "../engine/reader.ts";
import { eventEnvelope, OUTPUT_OVERHEAD_BYTES, writeOutputEnvelope } from "./envelopes.ts";
import type { Meter } from "./metering/meter.ts";

export const SMALL_FRAME_BYTES = 16 * 1024;
const LARGE_FRAME_BYTES = 256 * 1024;
const largeFrames = new BufferPool(LARGE_FRAME_BYTES, 8);

export interface EventWire {
  /** `done` is called when the bytes have left, or the stream has failed. */
  write(bytes: Buffer, done: (error?: Error | null) => void): void;
  /** `last` holds the `end` event, unless there is an error. */
  finish(last: Buffer | undefined, error: unknown): void;
}

/** Sends a reader's events with one write outstanding, so that a slow caller holds one frame and no more. */
export class EventSender {
  #busy = false;

  constructor(
    private readonly reader: Reader,
    private readonly wire: EventWire,
    private readonly budget: Budget,
    private readonly meter: Meter,
  ) {
    reader.onWake = () => this.#send();
    this.#send();
  }

  #send(): void {
    if (this.#busy) return;
    // Asking the reader acknowledges, which wakes it again.
    this.#busy = true;
    const { reader, budget, meter } = this;
    try {
      const large =
        reader.backlog > SMALL_FRAME_BYTES && budget.canGrow(LARGE_FRAME_BYTES) ? largeFrames.take() : undefined;
      const bytes = this.#fill(large);
      if (reader.ended) {
        this.wire.finish(bytes, undefined);
      } else if (bytes.length === 0) {
        this.#busy = false;
      } else {
        // A small frame is covered by the call's overhead.
        meter.holdFrame(large?.length ?? (bytes.length > SMALL_FRAME_BYTES ? bytes.length : 0));
        this.wire.write(bytes, (error) => {
          meter.holdFrame(0);
          if (error) return;
          if (large) largeFrames.give(large);
          this.#busy = false;
          this.#send();
        });
      }
    } catch (error) {
      this.wire.finish(undefined, error);
    }
  }

  /** As many events as there are, or as fit. */
  #fill(large: Buffer | undefined): Buffer {
    const { reader } = this;
    // The slack is for an exit and a final record.
    const frame = large ?? Buffer.allocUnsafe(Math.min(reader.backlog + 512, SMALL_FRAME_BYTES));
    let at = 0;
    while (frame.length - at > OUTPUT_OVERHEAD_BYTES) {
      const event = reader.next(frame.length - at - OUTPUT_OVERHEAD_BYTES);
      if (!event) break;
      if (event.kind === "output") {
        at = writeOutputEnvelope(frame, at, event);
        continue;
      }
      const envelope = eventEnvelope(event);
      if (envelope.length > frame.length - at) return Buffer.concat([frame.subarray(0, at), envelope]);
      at += envelope.copy(frame, at);
    }
    return frame.subarray(0, at);
  }
}
