// Ends HTTP/2 calls that cannot be answered, or whose request is no longer wanted.
import { constants, type ServerHttp2Stream } from "node:http2";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { closeUnread, hasPendingWrite, reset } from "@guestwire/transport/node-workarounds";
import type { Meter } from "../metering/meter.ts";

/** How long a caller may keep its side of the stream open after the answer has been sent. */
const LINGER_MS = 5000;
/** A connection that accepts no part of a write for this long counts as blocked. */
const STOPPED_MS = 1000;

/**
 * For each connection, how many bytes it had written when a write was last seen pending, and since when that has been
 * so.
 */
const waitingWrites = new WeakMap<Duplex, { bytesWritten: number; sinceMs: number }>();

/**
 * Tries to end a stream whose answer is not being read, and returns whether it succeeded. While a write to the
 * connection is pending, Node holds pointers into the answer's buffers, so a reset would either not free them or free
 * them too soon. In that case this returns false, and is called again later. If the connection stays blocked and
 * `mayClose` is true, the whole connection is closed.
 */
export function cutOffUnread(stream: ServerHttp2Stream, connection: Duplex, mayClose: boolean): boolean {
  if (!hasPendingWrite(connection)) {
    reset(stream, constants.NGHTTP2_ENHANCE_YOUR_CALM);
    return true;
  }
  const { bytesWritten } = connection as Socket;
  const seen = waitingWrites.get(connection);
  if (!seen || seen.bytesWritten !== bytesWritten) {
    waitingWrites.set(connection, { bytesWritten, sinceMs: performance.now() });
    return false;
  }
  if (!mayClose || performance.now() - seen.sinceMs < STOPPED_MS) return false;
  connection.destroy();
  return true;
}

/**
 * Call this once the whole answer has been sent. A caller that is still sending is told to stop: at once if `unwanted`
 * is true, and otherwise after LINGER_MS.
 */
export function closeAfterAnswer(stream: ServerHttp2Stream, meter: Meter, unwanted: boolean): void {
  if (stream.readableEnded || stream.destroyed) return;
  const timer = setTimeout(() => closeUnread(stream), unwanted ? 0 : LINGER_MS).unref();
  meter.onClose(() => clearTimeout(timer));
}
