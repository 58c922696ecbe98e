// Connections: which HTTP each one speaks, its bounds and its liveness.
import { createServer as createHttp1Server, IncomingMessage, type ServerResponse } from "node:http";
import { createServer as createHttp2Server, type Http2ServerRequest, type Http2ServerResponse } from "node:http2";
import type { Duplex } from "node:stream";
import { DEFAULT_LIMITS } from "@guestwire/protocol";
import { keepAlive, listen, parseListenAddress } from "@guestwire/transport/listen";
import { log } from "../log.ts";
import type { GatewayOptions } from "../options.ts";

export type Incoming = IncomingMessage | Http2ServerRequest;
export type Outgoing = ServerResponse | Http2ServerResponse;

export interface Dispatcher {
  request(request: Incoming, response: Outgoing): void;
  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void;
}

/** The first letters of every HTTP/2 connection, and of no HTTP/1.1 request. */
const HTTP2_PREFACE = "PRI";
const MAX_CONNECTIONS = 8192;
// In megabytes. Node refuses new calls past it, and counts what stalled readers have not taken.
const SESSION_MEMORY_MB = 1024;
const { silenceMs, maxStreams } = DEFAULT_LIMITS;

/**
 * Java's client and `curl --http2` offer an upgrade to h2c with ordinary requests. Node 20 gives every offer to the
 * "upgrade" listener unless the request's own `upgrade` says otherwise.
 */
class WebSocketOrPlainRequest extends IncomingMessage {
  declare offered: boolean;

  get upgrade(): boolean {
    return this.offered && this.headers.upgrade?.toLowerCase() === "websocket";
  }

  set upgrade(offered: boolean) {
    this.offered = offered;
  }
}

export async function serve(
  { listen: where, tls }: GatewayOptions,
  dispatcher: Dispatcher,
): Promise<{ url: string; close(): void }> {
  // Longer than the minute for which proxies keep an idle connection, so that they are the ones to close it.
  const timeouts = { keepAliveTimeout: 75_000, headersTimeout: silenceMs };
  const http1 = createHttp1Server({ ...timeouts, IncomingMessage: WebSocketOrPlainRequest }, dispatcher.request);
  // Node begins to enforce its timeouts at this event.
  http1.on("upgrade", dispatcher.upgrade).emit("listening");
  // The windows stay small: two Node peers that both raise theirs can wait for each other for ever.
  const settings = { maxConcurrentStreams: maxStreams };
  const http2 = createHttp2Server({ settings, maxSessionMemory: SESSION_MEMORY_MB }, dispatcher.request);

  const connections = new Set<Duplex>();
  const accept = (connection: Duplex): void => {
    const mute = setTimeout(() => connection.destroy(), silenceMs);
    connections.add(connection);
    connection.on("error", () => connection.destroy());
    connection.once("close", () => {
      clearTimeout(mute);
      connections.delete(connection);
    });
    connection.on("readable", function sniff() {
      const head: Buffer | null = connection.read(HTTP2_PREFACE.length);
      if (!head) return;
      clearTimeout(mute);
      connection.off("readable", sniff);
      if (head.length < HTTP2_PREFACE.length) return void connection.destroy();
      connection.unshift(head);
      if (head.toString("latin1") === HTTP2_PREFACE) {
        // A guest takes an open stream for a caller that is there, so the gateway must notice when one is not.
        http2
          .once("session", (session) => keepAlive(session, connection, DEFAULT_LIMITS))
          .emit("connection", connection);
      } else {
        http1.emit("connection", connection);
        connection.resume();
      }
    });
  };

  const listener = await listen(parseListenAddress(where.startsWith("unix:") ? where : `tcp:${where}`), {
    ...{ accept, tls, maxConnections: MAX_CONNECTIONS, allowCid: () => false },
    onError: ({ message }) => log("warn", "accept-failed", { message }),
  });
  return {
    url: listener.address.replace(/^tcp:/, tls ? "https://" : "http://"),
    close() {
      listener.close();
      http1.close();
      for (const connection of connections) connection.destroy();
    },
  };
}
