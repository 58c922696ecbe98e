import type { Duplex } from "node:stream";
import { Flow, type Trigger } from "./flow.ts";

/** "up" runs from the client to the backend, and "down" back. */
export type Direction = "up" | "down";

/**
 * - `cut` closes both sides.
 * - `silence` forwards nothing more either way, not even a close.
 * - `stall` holds one direction's bytes back until `resume`.
 * - `drop-reply` lets requests through, swallows the replies, and leaves the connection open for a later `cut`.
 */
export type Fault = "cut" | "silence" | "stall" | "drop-reply";

const FLUSH_MS = 1000;

/** One relayed connection. */
export class Link {
  readonly flows: Record<Direction, Flow>;
  /** The triggers that apply to this connection only. */
  readonly triggers: Record<Direction, Set<Trigger>> = { up: new Set(), down: new Set() };
  readonly closed: Promise<unknown>;
  #silent = false;

  constructor(
    readonly client: Duplex,
    readonly backend: Duplex,
    shared: Record<Direction, Set<Trigger>>,
    bytes: Record<Direction, number>,
  ) {
    const flow = (direction: Direction, from: Duplex, to: Duplex): Flow =>
      new Flow(
        from,
        to,
        () => [...shared[direction], ...this.triggers[direction]],
        (count) => {
          bytes[direction] += count;
        },
      );
    this.flows = { up: flow("up", client, backend), down: flow("down", backend, client) };
    this.closed = Promise.all([client, backend].map((side) => new Promise((resolve) => side.once("close", resolve))));
  }

  start(): void {
    for (const flow of Object.values(this.flows)) {
      flow.from.on("error", () => {});
      void flow.run().then(() => (this.#silent ? flow.from.destroy() : this.#cut()));
    }
  }

  apply(fault: Fault, direction: Direction): void {
    if (fault === "cut") this.#cut();
    else if (fault === "stall") this.flows[direction].stall();
    else if (fault === "drop-reply") this.flows.down.dropping = true;
    else {
      this.#silent = true;
      this.flows.up.dropping = this.flows.down.dropping = true;
    }
  }

  destroy(): void {
    for (const flow of Object.values(this.flows)) {
      flow.from.destroy();
      flow.resume();
    }
  }

  /** Closes both sides. Bytes that were already forwarded still arrive, if they are read within FLUSH_MS. */
  #cut(): void {
    for (const flow of Object.values(this.flows)) {
      flow.dropping = true;
      flow.resume();
      flow.to.end(() => flow.to.destroy());
    }
    setTimeout(() => this.destroy(), FLUSH_MS).unref();
  }
}
