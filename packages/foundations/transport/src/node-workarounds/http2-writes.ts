import type { ServerHttp2Session } from "node:http2";
import { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { REQUEST_WINDOW_BYTES } from "../request-window.ts";

/**
 * Enlarges the receive window as far as is safe. node:http2 reads nothing while a write is pending, and a caller may
 * behave the same way. One window of requests must therefore fit in the kernel's buffer, or the two could deadlock.
 * Pipes and TCP guarantee less buffer space, so they keep HTTP/2's default of 64 KiB.
 */
export function widenWindowSafely(session: ServerHttp2Session, connection: Duplex): void {
  if (!(connection instanceof Socket) || connection.remoteFamily !== undefined) return;
  session.settings({ initialWindowSize: REQUEST_WINDOW_BYTES });
  session.setLocalWindowSize(REQUEST_WINDOW_BYTES);
}

/** node:http2 writes directly to the socket's native handle, so the socket's `writableLength` stays at zero. */
export function hasPendingWrite(connection: Duplex): boolean {
  return Boolean((connection as { _handle?: { writeQueueSize?: number } })._handle?.writeQueueSize);
}
