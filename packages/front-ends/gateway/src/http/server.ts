// Accepts connections, tells HTTP/1.1 from HTTP/2 by their first bytes, and applies the limits and timeouts.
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
// Past this much memory on one connection, Node refuses new streams. It includes output that stalled readers have not
// taken.
const SESSION_MEMORY_MB = 1024;
const { silenceMs, maxStreams } = DEFAULT_LIMITS;

/**
 * Treats only an upgrade to WebSocket as an upgrade. Java's client and `curl --http2` offer an upgrade to h2c with
 * ordinary requests, and Node 20 hands a request to the "upgrade" listener whenever its `upgrade` property is true.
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
  // This server never listens by itself, but Node starts to enforce its timeouts only at the "listening" event.
  http1.on("upgrade", dispatcher.upgrade).emit("listening");
  // The flow-control windows keep their small defaults. Two Node peers that both raise theirs can deadlock.
  const settings = { maxConcurrentStreams: maxStreams };
  const http2 = createHttp2Server({ settings, maxSessionMemory: SESSION_MEMORY_MB }, dispatcher.request);

  const connections = new Set<Duplex>();
  const accept = (connection: Duplex): void => {
    const silenceTimer = setTimeout(() => connection.destroy(), silenceMs);
    connections.add(connection);
    connection.on("error", () => connection.destroy());
    connection.once("close", () => {
      clearTimeout(silenceTimer);
      connections.delete(connection);
    });
    connection.on("readable", function sniff() {
      const head: Buffer | null = connection.read(HTTP2_PREFACE.length);
      if (!head) return;
      clearTimeout(silenceTimer);
      connection.off("readable", sniff);
      if (head.length < HTTP2_PREFACE.length) return void connection.destroy();
      connection.unshift(head);
      if (head.toString("latin1") === HTTP2_PREFACE) {
        // An agent assumes that a caller is alive while its stream is open, so the gateway must detect dead callers
        // with pings.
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
