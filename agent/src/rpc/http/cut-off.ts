// Ends HTTP/2 calls that cannot be answered, or whose request is no longer wanted.
import { constants, type ServerHttp2Stream } from "node:http2";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { closeUnread, hasPendingWrite, reset } from "@guestwire/transport/node-workarounds";
import type { Meter } from "../metering/meter.ts";

/** How long a caller may keep its side open after the answer has left. */
const LINGER_MS = 5000;
/** A connection that has taken nothing of a write for this long has stopped. */
const STOPPED_MS = 1000;

/** For each connection, the write that was last seen waiting, and since when. */
const waitingWrites = new WeakMap<Duplex, { bytesWritten: number; sinceMs: number }>();

/**
 * Ends a stream whose answer is not being read, and returns whether it could. While a write to the connection waits,
 * Node points into the answer's buffers, so a reset would not free them, or would free them too soon. It is then
 * tried again later, and a connection that has stopped altogether is closed if it `mayClose`.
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

/** Call it once the whole answer has left. A caller that is still sending is told to stop, at once if it is `unwanted`. */
export function closeAfterAnswer(stream: ServerHttp2Stream, meter: Meter, unwanted: boolean): void {
  if (stream.readableEnded || stream.destroyed) return;
  const timer = setTimeout(() => closeUnread(stream), unwanted ? 0 : LINGER_MS).unref();
  meter.onClose(() => clearTimeout(timer));
}
