import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { LimitValues } from "@guestwire/protocol";

/**
 * Writing this much in one interval counts as a sign of life. Smaller writes do not count, because a dead peer's socket
 * buffer would accept heartbeats for hours, whereas this rate soon fills it.
 */
const FLOWING_BYTES = 32 * 1024;

/** An HTTP/2 session, or a connection of frames. */
export interface Pingable {
  readonly destroyed: boolean;
  /** Calls `answered` when the peer replies, or with an error if the connection ends first. */
  ping(answered: (error: Error | null) => void): unknown;
  destroy(): void;
}

/**
 * Pings the peer, and closes a connection that shows no sign of life for the silence limit. On a slow link a ping may
 * queue behind output for a long time, so traffic counts as a sign of life too. The silence is measured in timer ticks
 * and not by the clock, so that a guest that was paused does not drop its callers.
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
