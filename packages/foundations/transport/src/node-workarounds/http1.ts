import type { IncomingMessage, Server, ServerResponse } from "node:http";
import type { Duplex } from "node:stream";

/** For a server that is handed its connections. Node enforces the timeouts only of one that has begun to listen. */
export function enforceTimeouts(server: Server): void {
  server.emit("listening");
}

/**
 * After a last answer Node closes the connection at once, with `destroySoon`. Closing on unread bytes sends a reset,
 * which can overtake that answer. This gives the caller `graceMs` to close first.
 */
export function closeGently(connection: Duplex, graceMs: number): Duplex {
  const destroySoon = (): void => {
    connection.end();
    setTimeout(() => connection.destroy(), graceMs).unref();
  };
  return Object.assign(connection, { destroySoon });
}

/** Node promises to keep a connection open even when a request is left unread, and no other could follow that. */
export function keepAliveOnlyIfRead(request: IncomingMessage, response: ServerResponse): void {
  const wanted = response.shouldKeepAlive;
  response.shouldKeepAlive = false;
  request.once("end", () => {
    if (!response.headersSent) response.shouldKeepAlive = wanted;
  });
}
