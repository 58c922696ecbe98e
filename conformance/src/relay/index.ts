// The relay forwards bytes between a client and a backend, and injects network faults on request. It knows nothing of
// the protocol, so it works with every wire format.
//
// A Relay has one Link for each connection, and a Link has one Flow for each direction. A fault (see link.ts) can be
// applied at once, at a chosen position in the traffic (`at`), or at seeded random positions (`chaos`).
import { createHash } from "node:crypto";
import type { Duplex } from "node:stream";
import { dial, parseTarget } from "@guestwire/transport";
import type { Trigger } from "./flow.ts";
import { type Direction, type Fault, Link } from "./link.ts";
import { listenFor } from "./listen.ts";

export type { Direction, Fault };

export interface RelayOptions {
  /** The seed for the positions and faults that `chaos` chooses. Default: 1. */
  seed?: number;
}

/** A position in the traffic: after this many more bytes, or just after this text (1 KiB at most) has passed. */
export type Position = { direction: Direction; bytes: number } | { direction: Direction; text: string };

export interface Chaos {
  /** Each connection gets one fault, in a random direction, after a random number of bytes in this range. */
  minBytes?: number;
  maxBytes: number;
  /** Default: only "cut". */
  faults?: Fault[];
}

/** Starts a relay that forwards bytes to `upstream` faithfully until it is told to misbehave. */
export async function startRelay(upstream: string, options: RelayOptions = {}): Promise<Relay> {
  const target = parseTarget(upstream);
  const relay = new Relay(() => dial(target), options.seed ?? 1);
  await relay.listen(upstream);
  return relay;
}

/**
 * `cut`, `silence`, `stall` and `dropReply` affect only the connections that are open now. Later connections work
 * normally.
 */
export class Relay {
  /**
   * The target to dial instead of the upstream: a Unix socket, or a loopback URL with the same path if the upstream is
   * a URL.
   */
  target = "";
  /** Counters of the connections accepted, the bytes forwarded and the faults applied. */
  connections = 0;
  readonly bytes: Record<Direction, number> = { up: 0, down: 0 };
  faults = 0;
  /** While set, new connections are closed at once. */
  refusing = false;

  readonly #links = new Set<Link>();
  readonly #triggers: Record<Direction, Set<Trigger>> = { up: new Set(), down: new Set() };
  readonly #delays: Record<Direction, number> = { up: 0, down: 0 };
  #chaos: Chaos | undefined;
  #lifetimeMs: number | undefined;
  #stopListening = async (): Promise<void> => {};
  #closed = false;

  constructor(
    private readonly dial: () => Promise<Duplex>,
    private readonly seed: number,
  ) {}

  async listen(upstream: string): Promise<void> {
    const listener = await listenFor(upstream, (socket) => void this.#accept(socket));
    this.target = listener.target;
    this.#stopListening = listener.close;
  }

  get openConnections(): number {
    return this.#links.size;
  }

  cut(): void {
    this.#injectAll("cut", "down");
  }

  silence(): void {
    this.#injectAll("silence", "down");
  }

  dropReply(): void {
    this.#injectAll("drop-reply", "down");
  }

  /** Holds bytes back until `resume`, by default in both directions. */
  stall(direction?: Direction): void {
    for (const each of both(direction)) this.#injectAll("stall", each);
  }

  resume(): void {
    for (const link of this.#links) for (const each of both()) link.flows[each].resume();
  }

  /** Holds each chunk back this long, on present and later connections. */
  delay(ms: number, direction?: Direction): void {
    for (const each of both(direction)) {
      this.#delays[each] = ms;
      for (const link of this.#links) link.flows[each].delayMs = ms;
    }
  }

  /** Applies `fault` once, to the first connection that reaches `position`, and resolves at that moment. */
  at(position: Position, fault: Fault): Promise<void> {
    return new Promise((resolve) => this.#addTrigger(this.#triggers[position.direction], position, fault, resolve));
  }

  /** Applies one fault to every later connection, at a position derived from the seed. Pass undefined to stop. */
  chaos(chaos: Chaos | undefined): void {
    this.#chaos = chaos;
  }

  /** Cuts every later connection at this age, as a proxy with a time limit does. Pass undefined to stop. */
  cutEvery(lifetimeMs: number | undefined): void {
    this.#lifetimeMs = lifetimeMs;
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const link of this.#links) link.destroy();
    await this.#stopListening();
  }

  async #accept(client: Duplex): Promise<void> {
    const number = ++this.connections;
    client.on("error", () => {});
    const backend = this.refusing ? undefined : await this.dial().catch(() => undefined);
    if (!backend || this.#closed || client.destroyed) {
      backend?.destroy();
      client.destroy();
      return;
    }
    const link = new Link(client, backend, this.#triggers, this.bytes);
    this.#links.add(link);
    for (const each of both()) link.flows[each].delayMs = this.#delays[each];
    if (this.#chaos) this.#planChaos(link, number, this.#chaos);
    const limit = this.#lifetimeMs && setTimeout(() => this.#inject(link, "cut", "down"), this.#lifetimeMs);
    link.start();
    await link.closed;
    clearTimeout(limit);
    this.#links.delete(link);
  }

  #planChaos(link: Link, number: number, { minBytes = 0, maxBytes, faults = ["cut"] }: Chaos): void {
    const random = createHash("sha256").update(`${this.seed}/${number}`).digest();
    const direction = random.readUInt8(0) % 2 ? "up" : "down";
    const bytes = minBytes + (random.readUInt32BE(4) % (maxBytes - minBytes + 1));
    this.#addTrigger(
      link.triggers[direction],
      { direction, bytes },
      faults[random.readUInt8(1) % faults.length] ?? "cut",
    );
  }

  #addTrigger(triggers: Set<Trigger>, position: Position, fault: Fault, onInjected?: () => void): void {
    let left = "bytes" in position ? position.bytes : 0;
    const trigger: Trigger = {
      find: (chunk, before) => {
        if ("text" in position) return endOf(Buffer.from(position.text), chunk, before);
        return left <= chunk.length ? Math.max(left, 0) : undefined;
      },
      passed: (count) => {
        left -= count;
      },
      reached: (flow) => {
        triggers.delete(trigger);
        for (const link of this.#links) {
          if (link.flows[position.direction] === flow) this.#inject(link, fault, position.direction);
        }
        onInjected?.();
      },
    };
    triggers.add(trigger);
  }

  #injectAll(fault: Fault, direction: Direction): void {
    for (const link of this.#links) this.#inject(link, fault, direction);
  }

  #inject(link: Link, fault: Fault, direction: Direction): void {
    this.faults++;
    link.apply(fault, direction);
  }
}

function both(direction?: Direction): Direction[] {
  return direction ? [direction] : ["up", "down"];
}

/** Returns the offset in `chunk` just after `text`, which may have begun in the preceding bytes, `before`. */
function endOf(text: Buffer, chunk: Buffer, before: Buffer): number | undefined {
  const overlap = before.subarray(Math.max(0, before.length - text.length + 1));
  const at = Buffer.concat([overlap, chunk]).indexOf(text);
  return at < 0 ? undefined : at + text.length - overlap.length;
}
