// A reverse tunnel, which lets programs in the guest reach one server on the host.
//
// The guest listens, and announces each new connection by an id on the Listen stream. The client accepts that
// connection with a Dial call, connects to the server, and relays the bytes. The server's address is fixed before the
// guest is asked to listen, so nothing that the guest sends can redirect a connection.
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

/** The most connections that one listener relays at once. The limit that the guest reports is not trusted. */
const MAX_CONNECTIONS = DEFAULT_LIMITS.maxTunnels;
/** The size of sun_path without its NUL. libuv would truncate a longer path, and so connect to a different socket. */
const MAX_SOCKET_PATH_BYTES = process.platform === "linux" ? 107 : 103;

export async function reverse(channel: Channel, options: ReverseOptions, closing: AbortSignal): Promise<Reverse> {
  const { user, signal, onError } = options;
  const guestPort = checkedPort("guestPort", options.guestPort, 0);
  const server = serverAddress(options);
  needDuplex(channel);
  // If tunnels are turned off altogether, let the backend refuse the call, since its message explains why.
  if (channel.has("tunnel")) channel.need("tunnel.reverse");
  throwIfAborted(signal);
  throwIfAborted(closing);

  // Call `onError` from a microtask, so that anything it throws is an uncaught exception and cannot break the tunnel.
  const report = (error: VMError): void => onError && queueMicrotask(() => onError(error));
  const connections = new Connections(channel, server, report, () => listener.resume());
  const listener = new GuestListener(channel, guestPort, user, {
    connection: (id) => connections.relay(id),
    unreachable: report,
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
    // The guest may be listening even though its answer was lost.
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

  /** Starts to relay an announced connection. Returns whether there is room for another. */
  relay(id: string): boolean {
    if (!this.#tunnels.has(id) && this.#tunnels.size < MAX_CONNECTIONS) {
      this.#accept(id)
        // NOT_FOUND is harmless: the connection was announced twice, or was reset when an earlier call was lost.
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

  /** Accepts and relays one connection. A guest that is at its limit keeps the connection waiting, so this retries. */
  async #accept(id: string): Promise<void> {
    for (let failures = 1; ; failures++) {
      const tunnel = new SocketTunnel(this.report);
      this.#tunnels.set(id, tunnel);
      try {
        return await tunnel.relayAnnounced(this.channel, id, (signal) => connectToServer(this.server, signal));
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
      // A Unix socket with a full backlog fails at once with EAGAIN, where TCP would wait. So retry.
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
  // Resolve the path now, since the process may change its directory later. Windows pipe names are unaffected.
  const path = resolve(port);
  const bytes = Buffer.byteLength(path);
  if (process.platform !== "win32" && bytes > MAX_SOCKET_PATH_BYTES)
    throw invalid("hostPort", `has ${bytes} bytes in full: give a path of at most ${MAX_SOCKET_PATH_BYTES}`);
  return { path };
}

/** Checks a port or a socket path. A string of digits is refused, since it is surely a port that was not converted. */
function checkedPort(field: string, port: number | string | undefined, least: 0 | 1): number | string {
  if (typeof port === "number" && (isPort(port) || port === least)) return port;
  if (typeof port === "string" && !/^\d*$|\0/.test(port)) return port;
  const given = port === undefined ? "missing" : JSON.stringify(port);
  throw invalid(field, `is ${given}: give a number from ${least} to 65535, or the path of a socket`);
}
