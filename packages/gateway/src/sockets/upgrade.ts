import { VMError } from "@guestwire/client";
import { z } from "@hono/zod-openapi";
import { WebSocketServer } from "ws";
import type { Executions } from "../execs/executions.ts";
import { refuseInvalid } from "../http/errors.ts";
import type { Metrics } from "../http/metrics.ts";
import type { Dispatcher } from "../http/server.ts";
import { Cursor } from "../routes/schemas.ts";
import { takeInput } from "./input.ts";
import { sendOutput } from "./output.ts";

export const SocketQuery = z.object({
  after: Cursor.default(0).describe("The last `sequence` that an earlier socket received"),
  readOnly: z.enum(["true", "false"]).default("true"),
});

const PATH = /^\/v1\/execs\/([^/?]+)\/stream(?:\?(.*))?$/s;
const SUBPROTOCOL = "guestwire";
const MAX_FRAME_BYTES = 32 * 1024;
const SECOND_WRITER = 4409;

/** Serves `/v1/execs/ID/stream`. It throws for a request that it refuses. */
export function createUpgrader(executions: Executions, metrics: Metrics): Dispatcher["upgrade"] {
  const server = new WebSocketServer({
    noServer: true,
    maxPayload: MAX_FRAME_BYTES,
    handleProtocols: (offered) => offered.has(SUBPROTOCOL) && SUBPROTOCOL,
  });
  const written = new Set<string>();
  return (request, connection, head) => {
    const [, id, search] = PATH.exec(request.url ?? "") ?? [];
    if (!id) throw new VMError("NOT_FOUND", "only /v1/execs/ID/stream is a WebSocket");
    const query = SocketQuery.safeParse(Object.fromEntries(new URLSearchParams(search)));
    if (!query.success) refuseInvalid(query.error);
    const { after, readOnly } = query.data;
    const row = executions.get(id);
    const { position } = executions.logs.state(row.number);
    if (after > position) {
      throw new VMError("INVALID_ARGUMENT", `after is ${after}, and the log ends at ${position}`, { field: "after" });
    }
    server.handleUpgrade(request, connection, head, (socket) => {
      metrics.watch("websocket", socket);
      // It has been sent a close frame that says why.
      socket.on("error", () => {});
      const writes = readOnly === "false";
      if (writes && written.has(id)) return socket.close(SECOND_WRITER, "another socket is the writer");
      if (writes) written.add(id);
      socket.once("close", () => writes && written.delete(id));
      sendOutput(socket, executions, row, after);
      takeInput(socket, executions.running.get(id), writes);
    });
  };
}
