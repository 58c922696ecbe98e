import type { Socket } from "node:net";
import { brokenReply, type VMError } from "../error.ts";
import { GuestConnection } from "../ports/connection.ts";
import type { EndpointFields } from "../ports/endpoint.ts";
import { Deferred } from "../waiting.ts";
import type { Channel } from "../wire/channel.ts";
import { fromHostError } from "./host-error.ts";

/** After a tunnel breaks, how long the bytes already received may take to reach the local peer. */
const FLUSH_MS = 2000;
/** The socket is paused at this many unsent bytes. Node reads 64 KiB at a time, and queued reads share one write. */
const MAX_UNSENT_BYTES = 512 * 1024;

const ignore = (): void => {};

/**
 * Relays bytes between a socket on the host and a connection in the guest. A failure at either end resets the other.
 */
export class SocketTunnel {
  readonly #report: (error: VMError) => void;
  readonly #closing = new AbortController();
  readonly #socketClosed = new Deferred<void>();
  readonly #connection = new GuestConnection({
    made: () => this.#socket !== undefined,
    data: (bytes) => this.#joinedSocket().write(bytes),
    eof: () => {
      this.#outputEnded = true;
      this.#joinedSocket().end();
    },
    fail: (error) => this.#fail(error),
  });
  #socket: Socket | undefined;
  #outputEnded = false;
  #inputEnded = false;

  constructor(report: (error: VMError) => void) {
    this.#report = report;
  }

  /**
   * Relays a paused socket that the host has accepted to a server in the guest. Resolves when the socket has closed.
   */
  relayAccepted(socket: Socket, channel: Channel, endpoint: EndpointFields): Promise<void> {
    this.#join(socket);
    this.#connection.open(channel, endpoint).then(
      () => this.#sendInput(socket),
      (error) => this.#fail(error),
    );
    return this.#socketClosed.promise;
  }

  /**
   * Accepts a connection that a listener in the guest has announced, and only then calls `connect` to reach the host's
   * server. Rejects if the connection cannot be accepted. Otherwise resolves when the connection is over.
   */
  async relayAnnounced(
    channel: Channel,
    accept: string,
    connect: (signal: AbortSignal) => Promise<Socket>,
  ): Promise<void> {
    await this.#connection.open(channel, { accept });
    const { signal } = this.#closing;
    try {
      const socket = await connect(signal);
      this.#join(socket);
      if (signal.aborted) reset(socket);
      this.#sendInput(socket);
      this.#connection.resume();
    } catch (error) {
      if (!signal.aborted) this.#fail(fromHostError(error) as VMError);
      return;
    }
    await Promise.all([this.#socketClosed.promise, this.#connection.over]);
  }

  close(): void {
    this.#closing.abort();
    this.#connection.close();
    if (this.#socket) reset(this.#socket);
  }

  #join(socket: Socket): void {
    this.#socket = socket;
    socket.on("drain", () => this.#connection.resume());
    socket.on("error", ignore);
    socket.once("close", (failed) => {
      // After an orderly end in both directions, the call ends by itself.
      if (failed || !this.#inputEnded || !this.#outputEnded) this.#connection.close();
      this.#socketClosed.resolve();
    });
  }

  #joinedSocket(): Socket {
    if (!this.#socket) throw brokenReply("the first response of its tunnel was not empty");
    return this.#socket;
  }

  /** Forwards the socket's bytes to the guest. Write errors are ignored here, because they also reach `#fail`. */
  #sendInput(socket: Socket): void {
    let unsentBytes = 0;
    socket.on("data", (bytes: Buffer) => {
      unsentBytes += bytes.length;
      if (unsentBytes >= MAX_UNSENT_BYTES) socket.pause();
      this.#connection.write(bytes).then(() => {
        unsentBytes -= bytes.length;
        if (unsentBytes <= MAX_UNSENT_BYTES / 2) socket.resume();
      }, ignore);
    });
    socket.once("end", () => {
      this.#inputEnded = true;
      this.#connection.end().catch(ignore);
    });
    socket.resume();
  }

  #fail(error: VMError): void {
    const socket = this.#socket;
    if (this.#closing.signal.aborted || socket?.destroyed) return;
    if (socket) {
      const timer = setTimeout(() => reset(socket), FLUSH_MS);
      socket.once("close", () => clearTimeout(timer));
      if (this.#outputEnded) socket.destroySoon();
      else socket.write("", () => reset(socket));
    } else {
      this.close();
    }
    this.#report(error);
  }
}

/**
 * Resets the socket, so that the peer cannot mistake a broken stream for a complete one. Only TCP has a reset, and
 * libuv refuses one during a shutdown, so in those cases the socket is just destroyed.
 */
function reset(socket: Socket): void {
  const shuttingDown = socket.writableEnded && socket.writableLength === 0;
  if (socket.destroyed || shuttingDown || socket.localPort === undefined) socket.destroy();
  else socket.resetAndDestroy();
}
