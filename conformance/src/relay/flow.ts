import type { Duplex } from "node:stream";
import { setTimeout } from "node:timers/promises";

/** Watches one direction of the traffic for a position, and acts when that position is reached. */
export interface Trigger {
  /**
   * How many bytes of `chunk` come before the position, or undefined if it is not in `chunk`. `before` holds the latest
   * bytes forwarded.
   */
  find(chunk: Buffer, before: Buffer): number | undefined;
  /** Called with the size of each piece that is forwarded. */
  passed(count: number): void;
  reached(flow: Flow): void;
}

const LOOK_BACK_BYTES = 1024;

/** One direction of one connection. It holds one chunk at most, so backpressure passes through it. */
export class Flow {
  delayMs = 0;
  /** While set, the flow keeps reading and discards what it reads. */
  dropping = false;
  #gate: { opened: Promise<void>; open(): void } | undefined;
  #recent: Buffer = Buffer.alloc(0);

  constructor(
    readonly from: Duplex,
    readonly to: Duplex,
    readonly triggers: () => Iterable<Trigger>,
    readonly count: (bytes: number) => void,
  ) {}

  stall(): void {
    if (this.#gate) return;
    let open = (): void => {};
    const opened = new Promise<void>((resolve) => {
      open = resolve;
    });
    this.#gate = { opened, open };
  }

  resume(): void {
    this.#gate?.open();
    this.#gate = undefined;
  }

  /** Resolves when the source has ended or failed, and all that it sent has been passed on. */
  async run(): Promise<void> {
    try {
      for await (const chunk of this.from.iterator({ destroyOnReturn: false })) await this.#forward(chunk);
    } catch {
      // A reset ends a flow as an end of file does.
    }
    await this.#gate?.opened;
  }

  async #forward(chunk: Buffer): Promise<void> {
    if (this.delayMs > 0) await setTimeout(this.delayMs);
    for (let rest = chunk; rest.length > 0; ) {
      await this.#gate?.opened;
      if (this.dropping || this.to.destroyed) return;
      const [trigger, length] = this.#firstTrigger(rest);
      const part = rest.subarray(0, length);
      rest = rest.subarray(length);
      for (const other of this.triggers()) other.passed(length);
      this.count(length);
      this.#recent = Buffer.concat([this.#recent, part.subarray(-LOOK_BACK_BYTES)]).subarray(-LOOK_BACK_BYTES);
      const written = length > 0 && new Promise((resolve) => this.to.write(part, resolve));
      // Apply the fault in the same tick as the write, so that no answer to these bytes can get through first.
      trigger?.reached(this);
      await written;
    }
  }

  #firstTrigger(chunk: Buffer): [Trigger | undefined, number] {
    let first: [Trigger | undefined, number] = [undefined, chunk.length];
    for (const trigger of this.triggers()) {
      const length = trigger.find(chunk, this.#recent);
      if (length !== undefined && (length < first[1] || !first[0])) first = [trigger, length];
    }
    return first;
  }
}
