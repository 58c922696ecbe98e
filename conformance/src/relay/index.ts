import { createHash } from "node:crypto";
import type { Duplex } from "node:stream";
import { dial, parseTarget } from "@guestwire/transport";
import type { Mark } from "./flow.ts";
import { type Direction, type Fault, Link } from "./link.ts";
import { listenFor } from "./listen.ts";

export type { Direction, Fault };

export interface RelayOptions {
  /** Decides where `chaos` strikes. Default: 1. */
  seed?: number;
}

/** A place in the traffic: after this many more bytes, or just after this text (1 KiB at most) has passed. */
export type Place = { direction: Direction; bytes: number } | { direction: Direction; text: string };

export interface Chaos {
  /** Each connection is struck once, in a random direction, after a random count of bytes in this range. */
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

/** `cut`, `silence`, `stall` and `dropReply` strike the connections that are open now. Later ones work. */
export class Relay {
  /** What to dial in place of the upstream: `unix:`, or for a URL one on loopback with the same path. */
  target = "";
  /** How many connections have been accepted, how many bytes have passed, and how many faults have struck. */
  connections = 0;
  readonly bytes: Record<Direction, number> = { up: 0, down: 0 };
  faults = 0;
  /** While set, new connections are closed at once. */
  refusing = false;

  readonly #links = new Set<Link>();
  readonly #marks: Record<Direction, Set<Mark>> = { up: new Set(), down: new Set() };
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
    this.#strikeAll("cut", "down");
  }

  silence(): void {
    this.#strikeAll("silence", "down");
  }

  dropReply(): void {
    this.#strikeAll("drop-reply", "down");
  }

  /** Default: both directions. */
  stall(direction?: Direction): void {
    for (const each of both(direction)) this.#strikeAll("stall", each);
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

  /** Strikes once, on whichever connection reaches `place`, and resolves then. */
  at(place: Place, fault: Fault): Promise<void> {
    return new Promise((resolve) => this.#mark(this.#marks[place.direction], place, fault, resolve));
  }

  /** Strikes every later connection at a place that follows from the seed. Undefined ends it. */
  chaos(chaos: Chaos | undefined): void {
    this.#chaos = chaos;
  }

  /** Cuts every later connection at this age, as a proxy with a time limit does. Undefined ends it. */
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
    const link = new Link(client, backend, this.#marks, this.bytes);
    this.#links.add(link);
    for (const each of both()) link.flows[each].delayMs = this.#delays[each];
    if (this.#chaos) this.#planChaos(link, number, this.#chaos);
    const limit = this.#lifetimeMs && setTimeout(() => this.#strike(link, "cut", "down"), this.#lifetimeMs);
    link.start();
    await link.closed;
    clearTimeout(limit);
    this.#links.delete(link);
  }

  #planChaos(link: Link, number: number, { minBytes = 0, maxBytes, faults = ["cut"] }: Chaos): void {
    const random = createHash("sha256").update(`${this.seed}/${number}`).digest();
    const direction = random.readUInt8(0) % 2 ? "up" : "down";
    const bytes = minBytes + (random.readUInt32BE(4) % (maxBytes - minBytes + 1));
    this.#mark(link.marks[direction], { direction, bytes }, faults[random.readUInt8(1) % faults.length] ?? "cut");
  }

  #mark(marks: Set<Mark>, place: Place, fault: Fault, struck?: () => void): void {
    let left = "bytes" in place ? place.bytes : 0;
    const mark: Mark = {
      find: (chunk, before) => {
        if ("text" in place) return endOf(Buffer.from(place.text), chunk, before);
        return left <= chunk.length ? Math.max(left, 0) : undefined;
      },
      passed: (count) => {
        left -= count;
      },
      reached: (flow) => {
        marks.delete(mark);
        for (const link of this.#links) {
          if (link.flows[place.direction] === flow) this.#strike(link, fault, place.direction);
        }
        struck?.();
      },
    };
    marks.add(mark);
  }

  #strikeAll(fault: Fault, direction: Direction): void {
    for (const link of this.#links) this.#strike(link, fault, direction);
  }

  #strike(link: Link, fault: Fault, direction: Direction): void {
    this.faults++;
    link.apply(fault, direction);
  }
}

function both(direction?: Direction): Direction[] {
  return direction ? [direction] : ["up", "down"];
}

/** Where in `chunk` the text ends, though it may have begun in `before`. */
function endOf(text: Buffer, chunk: Buffer, before: Buffer): number | undefined {
  const overlap = before.subarray(Math.max(0, before.length - text.length + 1));
  const at = Buffer.concat([overlap, chunk]).indexOf(text);
  return at < 0 ? undefined : at + text.length - overlap.length;
}
