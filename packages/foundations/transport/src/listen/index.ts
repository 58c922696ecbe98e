import { once } from "node:events";
import { rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import type { Duplex } from "node:stream";
import { descriptorOf, listenVsock } from "@guestwire/linux";
import type { ListenAddress } from "./address.ts";
import { stdioConnection } from "./stdio.ts";
import { listenUnix } from "./unix.ts";

export { type ListenAddress, MAX_SOCKET_PATH_BYTES, parseListenAddress } from "./address.ts";
export { keepAlive, type Pingable } from "./keep-alive.ts";

const TLS_HANDSHAKE_MS = 30_000;

export interface ListenOptions {
  accept(connection: Duplex): void;
  /** Decides whether to accept a vsock peer, before any byte is read from it. */
  allowCid(cid: number): boolean;
  /** Called when a connection could not be accepted. The listener stays open. */
  onError(error: Error): void;
  maxConnections: number;
  /** For TCP. */
  tls?: { cert: Buffer; key: Buffer };
}

export interface Listener {
  /** The address, with the actual port if port 0 was requested. */
  address: string;
  /** The listening socket, which another process can take over. `stdio:` has none. */
  fd?: number;
  close(): void;
}

/** Listens on an address. If `fd` is given, it is a socket that already listens there. */
export async function listen(address: ListenAddress, options: ListenOptions, fd?: number): Promise<Listener> {
  const { accept, tls } = options;
  if (address.kind === "stdio") {
    accept(stdioConnection());
    return { address: "stdio:", close: () => {} };
  }
  if (address.kind === "vsock") {
    const listener = listenVsock(address.port, options.allowCid, accept, fd);
    return { address: `vsock:${address.port}`, fd: listener.fd, close: () => listener.close() };
  }
  const server =
    address.kind === "tcp" && tls
      ? (await import("node:tls")).createServer(
          { ...tls, ALPNProtocols: ["h2", "http/1.1"], handshakeTimeout: TLS_HANDSHAKE_MS, noDelay: true },
          accept,
        )
      : createServer({ noDelay: address.kind === "tcp" }, accept);
  server.maxConnections = options.maxConnections;
  if (fd !== undefined) await once(server.listen({ fd }), "listening");
  else if (address.kind === "unix") await listenUnix(server, address.path);
  else await once(server.listen(address.port, address.host), "listening");
  server.on("error", options.onError);
  const listening = descriptorOf(server);
  const close = (): void => {
    // Node removes a socket's file only if it bound the socket itself.
    if (address.kind === "unix" && fd !== undefined) rmSync(address.path, { force: true });
    server.close();
  };
  if (address.kind === "unix") return { address: `unix:${address.path}`, fd: listening, close };
  const host = address.host.includes(":") ? `[${address.host}]` : address.host;
  return { address: `tcp:${host}:${(server.address() as AddressInfo).port}`, fd: listening, close };
}
