import { DEFAULT_LIMITS } from "@guestwire/protocol";
import type { WebSocket } from "ws";
import type { Run } from "../execs/run.ts";
import type { Guests } from "../guests/guests.ts";
import type { StatusFrame } from "./frames.ts";
import type { Writers } from "./writers.ts";

/**
 * Tells a viewer what it needs to say where typed keys go. A frame follows each change, and each heartbeat too, because a
 * browser cannot see pings. Only one is on its way at a time, so a socket that is not read collects none.
 */
export function sendStatus(
  socket: WebSocket,
  run: Run,
  { guests, writers }: { guests: Guests; writers: Writers },
): void {
  const { id, guest } = run.row.record;
  let inputBytes = 0;
  let last = "";
  let sending = false;
  const tell = (): void => {
    if (sending || socket.readyState !== socket.OPEN) return;
    const reachable = Boolean(run.handle && guests.find(guest)?.vm);
    const frame: StatusFrame = { kind: "status", reachable, hasWriter: !!writers.of(id), inputBytes, size: run.size };
    const text = JSON.stringify(frame);
    if (text === last) return;
    [last, sending] = [text, true];
    socket.send(text, () => {
      sending = false;
      tell();
    });
  };
  const heartbeat = setInterval(() => {
    last = "";
    tell();
  }, DEFAULT_LIMITS.heartbeatMs);
  socket.once("close", () => clearInterval(heartbeat));
  for (const changes of [run.changes, guests.changes, writers.changes]) socket.once("close", changes.listen(tell));
  socket.on("message", (data: Buffer, binary) => {
    if (binary && writers.of(id) === socket) inputBytes += data.length;
    tell();
  });
  tell();
}
