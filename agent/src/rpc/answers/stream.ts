import { Fault } from "../../fault.ts";
import type { Meter } from "../metering/meter.ts";
import type { Route, StreamCall } from "../route.ts";
import type { Answer, Reply } from "./answer.ts";
import { splitData } from "./pieces.ts";

interface Sending {
  message: object;
  resolve(): void;
  reject(fault: Fault): void;
}

/** The answer of a streaming method whose handler sends messages one at a time, and waits until each has been sent. */
export class StreamAnswer implements Answer {
  readonly pauses = true;
  readonly #handler: StreamCall<unknown>;
  readonly #queue: Sending[] = [];
  /** The message that was last handed to the wire, which may still be reading its bytes. */
  #leaving: Sending | undefined;
  #ending: { error?: unknown } | undefined;

  constructor(
    private readonly route: Route & { kind: "stream" },
    private readonly meter: Meter,
    wake: () => void,
  ) {
    const gone = (): Fault => new Fault("ABORTED", "the caller left");
    this.#handler = route.open(
      meter.call,
      (message) =>
        new Promise((resolve, reject) => {
          if (this.#ending || meter.call.closed) return reject(gone());
          this.#queue.push({ message, resolve, reject });
          wake();
        }),
    );
    const end = (error?: unknown): void => {
      this.#ending = { error };
      meter.awaitStreamReading();
      wake();
    };
    this.#handler.done.then(() => end(), end);
    meter.call.onClose(() => {
      for (const { reject } of this.#queue.splice(0)) reject(gone());
    });
    meter.onClose(() => this.#leaving?.reject(gone()));
  }

  borrows(): boolean {
    return this.route.borrows === true;
  }

  receive(message: unknown): Promise<void> | undefined {
    if (this.route.evictable) this.meter.awaitStreamReading();
    return this.#handler.receive(message);
  }

  ended(): void {
    this.#handler.ended?.();
  }

  next(): Reply | "end" | undefined {
    this.#leaving?.resolve();
    this.#leaving = this.#queue.shift();
    if (this.#leaving) return splitData(this.#leaving.message);
    if (this.#ending?.error !== undefined) throw this.#ending.error;
    return this.#ending && "end";
  }
}
