import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { LimitValues } from "@guestwire/protocol";

/** Heartbeats alone would enter a dead peer's socket buffer for hours. This much a turn soon fills it. */
const FLOWING_BYTES = 32 * 1024;

/** An HTTP/2 session, or a connection of frames. */
export interface Pingable {
  readonly destroyed: boolean;
  /** Calls back with an error if it ends first. */
  ping(answered: (error: Error | null) => void): unknown;
  destroy(): void;
}

/**
 * Pings, and closes a connection that shows no life for the silence limit. A ping may wait long behind
 * output on a slow link, so traffic counts as life too. It counts turns of a timer and not time, so that
 * a guest that was paused does not blame its callers.
 */
export function keepAlive(
  session: Pingable,
  connection: Duplex,
  limits: LimitValues,
  { onAnswer, onSilence }: { onAnswer?(): void; onSilence?(): void } = {},
): void {
  const { heartbeatMs, silenceMs } = limits;
  const intervalMs = Math.min(heartbeatMs, silenceMs);
  let last = { read: 0, written: 0 };
  let pinging = false;
  let silentMs = 0;
  const timer = setInterval(() => {
    if (session.destroyed) return;
    const { bytesRead: read, bytesWritten: written } = connection as Socket;
    const moved = read > last.read || written - last.written >= FLOWING_BYTES;
    last = { read, written };
    silentMs = moved || !pinging ? 0 : silentMs + intervalMs;
    if (silentMs >= silenceMs) {
      onSilence?.();
      session.destroy();
      connection.destroy();
    } else if (!pinging) {
      pinging = true;
      session.ping((error) => {
        if (error) return;
        pinging = false;
        onAnswer?.();
      });
    }
  }, intervalMs);
  connection.on("close", () => clearInterval(timer));
}
