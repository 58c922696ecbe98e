import { DEFAULT_LIMITS } from "@guestwire/protocol";
import type { WebSocket } from "ws";
import type { Run } from "../execs/run.ts";
import type { Guests } from "../guests/guests.ts";
import type { StatusFrame } from "./frames.ts";
import type { Writers } from "./writers.ts";

/**
 * Sends `status` frames, from which the page works out whether typed keys reach the program. A frame is sent at each
 * change, and also at each heartbeat, because a script in a browser cannot see pings. Only one frame is in flight at a
 * time, so none pile up for a socket that is not being read.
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
  const sendIfChanged = (): void => {
    if (sending || socket.readyState !== socket.OPEN) return;
    const reachable = Boolean(run.handle && guests.find(guest)?.vm);
    const frame: StatusFrame = { kind: "status", reachable, hasWriter: !!writers.of(id), inputBytes, size: run.size };
    const text = JSON.stringify(frame);
    if (text === last) return;
    [last, sending] = [text, true];
    socket.send(text, () => {
      sending = false;
      sendIfChanged();
    });
  };
  const heartbeat = setInterval(() => {
    last = "";
    sendIfChanged();
  }, DEFAULT_LIMITS.heartbeatMs);
  socket.once("close", () => clearInterval(heartbeat));
  for (const changes of [run.changes, guests.changes, writers.changes])
    socket.once("close", changes.listen(sendIfChanged));
  socket.on("message", (data: Buffer, binary) => {
    if (binary && writers.of(id) === socket) inputBytes += data.length;
    sendIfChanged();
  });
  sendIfChanged();
}
