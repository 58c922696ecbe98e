import { VMError } from "@guestwire/client";
import { z } from "@hono/zod-openapi";
import { WebSocketServer } from "ws";
import type { Executions } from "../execs/executions.ts";
import { type Screen, screenOf } from "../execs/screen.ts";
import type { Guests } from "../guests/guests.ts";
import { refuseInvalid } from "../http/errors.ts";
import type { Metrics } from "../http/metrics.ts";
import type { Dispatcher } from "../http/server.ts";
import { Cursor } from "../routes/schemas.ts";
import { MAX_FRAME_BYTES } from "./frames.ts";
import { takeInput } from "./input.ts";
import { sendOutput } from "./output.ts";
import { sendStatus } from "./status.ts";
import { Writers } from "./writers.ts";

const Flag = z.enum(["true", "false"]);
export const SocketQuery = z.object({
  after: Cursor.default(0).describe("The last `sequence` that an earlier socket received"),
  readOnly: Flag.default("true"),
  writerKey: z.string().min(1).max(255).optional().describe("A writer replaces an earlier one that had the same key"),
  takeOver: Flag.default("false").describe("A writer replaces any other"),
  screen: Flag.default("false").describe("A running terminal may begin with a `screen` frame, in place of its log"),
  status: Flag.default("false").describe("Send `status` frames"),
});

const PATH = /^\/v1\/execs\/([^/?]+)\/stream(?:\?(.*))?$/s;
const SUBPROTOCOL = "guestwire";
/**
 * A socket that resumes within this distance of the log's end is sent the log and not a screen, and keeps its
 * scrollback.
 */
const CATCH_UP_BYTES = 1024 * 1024;

/** Serves `/v1/execs/ID/stream`. It throws for a request that it refuses. */
export function createUpgrader(executions: Executions, guests: Guests, metrics: Metrics): Dispatcher["upgrade"] {
  const server = new WebSocketServer({
    noServer: true,
    maxPayload: MAX_FRAME_BYTES,
    handleProtocols: (offered) => offered.has(SUBPROTOCOL) && SUBPROTOCOL,
  });
  const writers = new Writers();
  return (request, connection, head) => {
    const [, id, search] = PATH.exec(request.url ?? "") ?? [];
    if (!id) throw new VMError("NOT_FOUND", "only /v1/execs/ID/stream is a WebSocket");
    const query = SocketQuery.safeParse(Object.fromEntries(new URLSearchParams(search)));
    if (!query.success) refuseInvalid(query.error);
    const { after, readOnly, writerKey, takeOver, screen, status } = query.data;
    const row = executions.get(id);
    const { position } = executions.logs.state(row.number);
    if (after > position) {
      throw new VMError("INVALID_ARGUMENT", `after is ${after}, and the log ends at ${position}`, { field: "after" });
    }
    server.handleUpgrade(request, connection, head, (socket) => {
      metrics.watch("websocket", socket);
      // After a protocol error, the ws library has already sent the peer a close frame with the reason.
      socket.on("error", () => {});
      if (readOnly === "false" && !writers.admit(id, socket, writerKey, takeOver === "true")) return;
      const run = executions.running.get(id);
      takeInput(socket, run, () => writers.of(id) === socket);
      const wantsScreen = run && screen === "true" && position - after > (after === 0 ? 0 : CATCH_UP_BYTES);
      const begin = (drawn?: Screen): void => {
        if (socket.readyState !== socket.OPEN) return;
        sendOutput(socket, executions, run?.row ?? row, drawn ?? after);
        if (run && status === "true") sendStatus(socket, run, { guests, writers });
      };
      if (!wantsScreen) return begin();
      screenOf(run, guests.find(row.record.guest)?.vm)
        .then(begin)
        .catch(() => socket.close(1011));
    });
  };
}
