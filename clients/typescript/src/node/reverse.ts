// A reverse tunnel. The guest only says that a connection is waiting. Where it leads is fixed before the guest is asked.
import { once } from "node:events";
import { connect, type NetConnectOpts, type Socket } from "node:net";
import { resolve } from "node:path";
import { DEFAULT_LIMITS } from "@guestwire/protocol";
import type { Reverse, ReverseOptions } from "../api/ports.ts";
import { hasCode, invalid, type VMError } from "../error.ts";
import { needDuplex } from "../ports/connection.ts";
import { isPort } from "../ports/endpoint.ts";
import { GuestListener } from "../ports/listener.ts";
import { Deferred, onAbort, sleep, throwIfAborted } from "../waiting.ts";
import type { Channel } from "../wire/channel.ts";
import { backoffMs } from "../wire/recovery.ts";
import { SocketTunnel } from "./socket-tunnel.ts";

/** The host's own bound for one listener. The limit that the guest reports is not trusted. */
const MAX_CONNECTIONS = DEFAULT_LIMITS.maxTunnels;
/** sun_path, less its NUL. libuv would cut a longer one short, and reach another socket. */
const MAX_SOCKET_PATH_BYTES = process.platform === "linux" ? 107 : 103;

export async function reverse(channel: Channel, options: ReverseOptions, closing: AbortSignal): Promise<Reverse> {
  const { user, signal, onError } = options;
  const guestPort = checkedPort("guestPort", options.guestPort, 0);
  const server = serverAddress(options);
  needDuplex(channel);
  // With tunnels turned off, the backend's own refusal says why.
  if (channel.has("tunnel")) channel.need("tunnel.reverse");
  throwIfAborted(signal);
  throwIfAborted(closing);

  // What the caller's function throws is the caller's own uncaught error.
  const report = (error: VMError): void => onError && queueMicrotask(() => onError(error));
  const connections = new Connections(channel, server, report, () => listener.resume());
  const listener = new GuestListener(channel, guestPort, user, {
    connection: (id) => connections.carry(id),
    away: report,
  });

  const closed = new Deferred<void>();
  let ending: Promise<void> | undefined;
  const end = (failure?: VMError): Promise<void> => {
    if (ending) return ending;
    for (const stop of stops) stop();
    connections.close();
    ending = listener.close().then(() => (failure ? closed.reject(failure) : closed.resolve()));
    channel.linger(ending);
    if (failure) report(failure);
    return ending;
  };
  const close = (): Promise<void> => end();
  const stops = [onAbort(signal, close), onAbort(closing, close)];
  try {
    (await listener.open()).ended.catch(end);
  } catch (error) {
    // The guest may have listened, though its answer was lost.
    void close();
    throwIfAborted(signal);
    throwIfAborted(closing);
    throw error;
  }
  return { guestPort: listener.address, closed: closed.promise, close, [Symbol.asyncDispose]: close };
}

/** The connections of one listener, from their announcement to their end. */
class Connections {
  readonly #tunnels = new Map<string, SocketTunnel>();
  readonly #closing = new AbortController();

  constructor(
    private readonly channel: Channel,
    private readonly server: NetConnectOpts,
    private readonly report: (error: VMError) => void,
    private readonly onRoom: () => void,
  ) {}

  /** Returns whether there is room for another. */
  carry(id: string): boolean {
    if (!this.#tunnels.has(id) && this.#tunnels.size < MAX_CONNECTIONS) {
      this.#take(id)
        // One that is not found was announced twice, or was reset with a lost call.
        .catch((error) => hasCode(error, "NOT_FOUND", "ABORTED") || this.report(error))
        .finally(() => {
          this.#tunnels.delete(id);
          this.onRoom();
        });
    }
    return this.#tunnels.size < MAX_CONNECTIONS;
  }

  close(): void {
    this.#closing.abort();
    for (const tunnel of this.#tunnels.values()) tunnel.close();
  }

  /** A guest that has no room for another call leaves the connection waiting, so it is asked again. */
  async #take(id: string): Promise<void> {
    for (let failures = 1; ; failures++) {
      const tunnel = new SocketTunnel(this.report);
      this.#tunnels.set(id, tunnel);
      try {
        return await tunnel.carryAnnounced(this.channel, id, (signal) => connectToServer(this.server, signal));
      } catch (error) {
        if (!hasCode(error, "QUOTA_EXCEEDED")) throw error;
      }
      await sleep(backoffMs(failures + 1), this.#closing.signal);
    }
  }
}

async function connectToServer(server: NetConnectOpts, signal: AbortSignal): Promise<Socket> {
  for (let failures = 1; ; failures++) {
    throwIfAborted(signal);
    const socket = connect({ ...server, allowHalfOpen: true, noDelay: true });
    try {
      await once(socket, "connect", { signal });
      return socket;
    } catch (error) {
      socket.destroy();
      // A name with several addresses fails with an error for each.
      if (error instanceof AggregateError) throw error.errors[0];
      // A Unix socket whose queue is full says so at once, where TCP would wait.
      if ((error as NodeJS.ErrnoException).code !== "EAGAIN") throw error;
    }
    await sleep(backoffMs(failures + 1), signal);
  }
}

function serverAddress({ hostPort, host }: ReverseOptions): NetConnectOpts {
  const port = checkedPort("hostPort", hostPort, 1);
  if (host === "") throw invalid("host", "is empty: give a name or an address, or leave it out for 127.0.0.1");
  if (typeof port === "number") return { port, host: host ?? "127.0.0.1" };
  if (host !== undefined) throw invalid("host", "excludes a socket's path in hostPort: give one of them");
  // The process may change its directory later. The names of Windows' pipes stay as they are.
  const path = resolve(port);
  const bytes = Buffer.byteLength(path);
  if (process.platform !== "win32" && bytes > MAX_SOCKET_PATH_BYTES)
    throw invalid("hostPort", `has ${bytes} bytes in full: give a path of at most ${MAX_SOCKET_PATH_BYTES}`);
  return { path };
}

/** Digits in a string are a port that was not converted, and no socket's name. */
function checkedPort(field: string, port: number | string | undefined, least: 0 | 1): number | string {
  if (typeof port === "number" && (isPort(port) || port === least)) return port;
  if (typeof port === "string" && !/^\d*$|\0/.test(port)) return port;
  const given = port === undefined ? "missing" : JSON.stringify(port);
  throw invalid(field, `is ${given}: give a number from ${least} to 65535, or the path of a socket`);
}
