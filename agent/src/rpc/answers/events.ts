import type { Reader } from "../../engine/reader.ts";
import type { Meter } from "../metering/meter.ts";
import type { EventCall } from "../route.ts";
import { toEvent } from "../routes/responses.ts";
import type { Answer, Reply } from "./answer.ts";
import { NO_FIELDS } from "./pieces.ts";

/** An event up to this size is covered by its call's overhead. */
export const SMALL_EVENT_BYTES = 4096;

/** The answer of Stream or Attach. Each event is made only when the wire can take it. */
export class EventsAnswer implements Answer {
  /** An acknowledgement must never wait behind output. */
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

  /** A start keeps parts of its message. Input is written or copied at once. */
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
