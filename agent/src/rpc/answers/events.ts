import type { Reader } from "../../engine/reader.ts";
import type { Meter } from "../metering/meter.ts";
import type { EventCall } from "../route.ts";
import { toEvent } from "../routes/responses.ts";
import type { Answer, Reply } from "./answer.ts";
import { NO_FIELDS } from "./pieces.ts";

/** An event up to this size needs no charge of its own, because the call's fixed overhead includes it. */
export const SMALL_EVENT_BYTES = 4096;

/** The answer of Stream or Attach. Each event is created only when the wire can send it. */
export class EventsAnswer implements Answer {
  /** The request is never paused, so that an acknowledgement cannot get stuck behind output. */
  readonly pauses = false;
  #opened = false;
  #reader: Reader | undefined;

  constructor(
    private readonly events: EventCall,
    private readonly meter: Meter,
    private readonly wake: () => void,
  ) {}

  get backlog(): number {
    return this.#reader?.backlog ?? 0;
  }

  /**
   * The first message may start an execution, which keeps parts of it. Later messages carry input, which is written or
   * copied at once.
   */
  borrows(): boolean {
    return this.#opened;
  }

  receive(message: unknown): Promise<void> | undefined {
    this.#opened = true;
    return this.events.receive(message)?.then((reader) => {
      this.#reader = reader;
      reader.onWake = this.wake;
      this.wake();
    });
  }

  next(maxOutputBytes: number): Reply | "end" | undefined {
    const reader = this.#reader;
    if (reader?.ended) return "end";
    this.meter.holdMessage(0);
    const event = reader?.next(maxOutputBytes);
    if (event?.kind === "end") this.meter.awaitStreamReading();
    if (event?.kind === "output") return { output: event };
    return event && { message: toEvent(event), fields: NO_FIELDS };
  }

  encoded(bytes: number): void {
    if (bytes > SMALL_EVENT_BYTES) this.meter.holdMessage(bytes);
  }

  explain(error: unknown): unknown {
    return this.events.explain(error);
  }
}
