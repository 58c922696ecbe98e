// Accepts connections. It limits their number, closes those that do not authenticate in time, and tells from the first
// bytes which wire each one speaks.
import type { Duplex } from "node:stream";
import { FRAMES_OFFER, lendReads } from "@guestwire/transport/frames";
import type { Agent } from "../agent.ts";
import { type Client, Dispatcher } from "./dispatcher.ts";
import { FramesPeer } from "./frames/peer.ts";
import type { HttpServer } from "./http/server.ts";
import { Meters } from "./metering/meters.ts";

/** Every HTTP/2 connection begins with these letters, and no HTTP/1.1 request does. */
const HTTP2_LETTERS = "PRI";
/** When the agent shuts down, open calls get this long to deliver their last bytes. */
const CLOSE_MS = 2000;

export class Server {
  readonly #meters: Meters;
  readonly #dispatcher: Dispatcher;
  /** Loaded for the first caller that does not speak frames. */
  #http: Promise<HttpServer> | undefined;
  readonly #framesPeers = new Set<FramesPeer>();
  #connections = 0;
  #onIdle = (): void => {};

  constructor(
    private readonly agent: Agent,
    private readonly onDisconnect: () => void,
  ) {
    this.#meters = new Meters(agent.engine.budget, agent.engine.limits);
    this.#dispatcher = new Dispatcher(agent, this.#meters, () => this.#connections);
    agent.restores.onRenewal = () => {
      for (const peer of this.#framesPeers) peer.greet();
    };
  }

  accept(accepted: Duplex): void {
    this.agent.restores.checkKernel();
    const { maxConnections, silenceMs } = this.agent.engine.limits;
    let connection = accepted.on("error", () => accepted.destroy());
    if (connection.destroyed) this.onDisconnect();
    const peer = connection.destroyed || this.#connections >= maxConnections ? undefined : this.#meters.connect();
    if (!peer) {
      connection.destroy();
      return;
    }
    this.#connections++;
    const authTimeout = this.agent.private ? undefined : setTimeout(() => connection.destroy(), silenceMs);
    const client: Client = { peer, admit: () => clearTimeout(authTimeout) };
    const closed = (): void => {
      clearTimeout(authTimeout);
      this.#meters.disconnect(peer);
      if (--this.#connections === 0) this.#onIdle();
      this.onDisconnect();
    };
    connection.once("close", closed);
    readFirstBytes(connection, (wire) => {
      if (wire === "frames") {
        connection = lendReads(connection.off("close", closed)).once("close", closed);
        this.#serveFrames(connection, client);
      } else {
        this.#http ??= import("./http/server.ts").then(({ HttpServer }) => new HttpServer(this.#dispatcher));
        void this.#http.then((http) => connection.destroyed || http.serve(wire, connection, client));
      }
    });
  }

  /** Resolves when all open calls have ended, or after CLOSE_MS. */
  async close(): Promise<void> {
    for (const peer of this.#framesPeers) peer.closeWhenIdle();
    (await this.#http)?.closeWhenIdle();
    if (this.#connections === 0) return;
    await new Promise<void>((resolve) => {
      this.#onIdle = resolve;
      setTimeout(resolve, CLOSE_MS);
    });
  }

  #serveFrames(connection: Duplex, client: Client): void {
    const peer = new FramesPeer(connection, client, this.#dispatcher);
    this.#framesPeers.add(peer);
    connection.once("close", () => this.#framesPeers.delete(peer));
  }
}

/** Reads just enough to identify the wire. It consumes an offer of frames, and puts all other bytes back. */
function readFirstBytes(connection: Duplex, serve: (wire: "frames" | "http1" | "http2") => void): void {
  let seen = Buffer.alloc(0);
  const look = (): void => {
    const more: Buffer | null = connection.read();
    if (!more) return;
    seen = Buffer.concat([seen, more]);
    const length = Math.min(seen.length, FRAMES_OFFER.length);
    const mayBeOffer = seen.subarray(0, length).equals(FRAMES_OFFER.subarray(0, length));
    if (mayBeOffer && length < FRAMES_OFFER.length) return;
    connection.off("readable", look);
    connection.unshift(mayBeOffer ? seen.subarray(length) : seen);
    if (mayBeOffer) serve("frames");
    else serve(seen.toString("latin1", 0, HTTP2_LETTERS.length) === HTTP2_LETTERS ? "http2" : "http1");
  };
  connection.on("readable", look);
}
