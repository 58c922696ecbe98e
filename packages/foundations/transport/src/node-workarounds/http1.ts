import type { IncomingMessage, Server, ServerResponse } from "node:http";
import type { Duplex } from "node:stream";

/**
 * Node enforces a server's timeouts only after its "listening" event, which a server that is handed its connections
 * never emits.
 */
export function enforceTimeouts(server: Server): void {
  server.emit("listening");
}

/**
 * After the last response, Node closes the connection at once with `destroySoon`. Closing a socket that has unread
 * bytes sends a reset, which can overtake that response. This gives the caller `graceMs` to close first.
 */
export function closeGently(connection: Duplex, graceMs: number): Duplex {
  const destroySoon = (): void => {
    connection.end();
    setTimeout(() => connection.destroy(), graceMs).unref();
  };
  return Object.assign(connection, { destroySoon });
}

/**
 * Node announces keep-alive even when the request's body is left unread, although no further request could then be
 * parsed. This allows keep-alive only if the body has been read.
 */
export function keepAliveOnlyIfRead(request: IncomingMessage, response: ServerResponse): void {
  const wanted = response.shouldKeepAlive;
  response.shouldKeepAlive = false;
  request.once("end", () => {
    if (!response.headersSent) response.shouldKeepAlive = wanted;
  });
}
