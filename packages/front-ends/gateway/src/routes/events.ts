// The ways to follow a durable execution.
import { setImmediate } from "node:timers/promises";
import { VMError } from "@guestwire/client";
import { z } from "@hono/zod-openapi";
import type { Executions } from "../execs/executions.ts";
import { Ending } from "../execs/record.ts";
import { maskedMark } from "../execs/redaction.ts";
import { sendEvents } from "../http/event-stream.ts";
import { SocketQuery } from "../sockets/upgrade.ts";
import { type App, answers, ById, Cursor, Encoding, events } from "./schemas.ts";

export function addEventRoutes(app: App, executions: Executions): void {
  const { logs } = executions;
  app.openapi(
    {
      method: "get",
      path: "/v1/execs/{id}/events",
      summary: "Read the stored log and then follow it. Leaving does not cancel",
      request: {
        params: ById,
        query: z.object({ cursor: Cursor.default(0).describe("The last `sequence` received"), encoding: Encoding }),
        headers: z.object({ "last-event-id": Cursor.optional().describe("Comes before `cursor`") }),
      },
      responses: answers({ 200: events("`stdout`, `stderr` and `gap`, and last `exit`") }),
    },
    (c) => {
      const id = c.req.valid("param").id;
      const { encoding, cursor: asked } = c.req.valid("query");
      let cursor = c.req.valid("header")["last-event-id"] ?? asked;
      const { number } = executions.get(id);
      const end = logs.state(number).sequence;
      if (cursor > end) {
        throw new VMError("INVALID_ARGUMENT", `cursor is ${cursor}, and the log ends at ${end}`, { field: "cursor" });
      }
      // Each reader pulls from the database a page at a time, so a slow one holds only one page and delays nobody.
      return sendEvents(c.env.outgoing, async (send, closed) => {
        const skipTo = async (sequence: number): Promise<void> => {
          if (sequence > cursor) await send("gap", { sequence, missingBytes: sequence - cursor });
          cursor = sequence;
        };
        while (!closed.aborted) {
          const record = executions.describe(executions.get(id));
          const page = logs.page(number, "sequence", cursor);
          for (const { stream, bytes, cursor: sequence, masked } of page) {
            await skipTo(sequence - bytes.length);
            await send(stream, { sequence, stream, data: bytes.toString(encoding), ...maskedMark(masked) });
            cursor = sequence;
          }
          const run = executions.running.get(id);
          if (page.length > 0) await setImmediate();
          else if (run) await run.changes.next(closed);
          else {
            await skipTo(logs.state(number).sequence);
            if (record.status === "interrupted")
              await send("gap", { sequence: cursor, missingBytes: 0, sizeUnknown: true });
            return send("exit", { sequence: cursor, ...Ending.parse(record) });
          }
        }
      });
    },
  );
  app.openapi(
    {
      method: "get",
      path: "/v1/execs/{id}/stream",
      summary: "A WebSocket with raw output, and for one writer input, resize and signals",
      request: { params: ById, query: SocketQuery },
      responses: answers({ 101: { description: "The socket is open" } }),
    },
    () => {
      throw new VMError("INVALID_ARGUMENT", "this is a WebSocket: upgrade over HTTP/1.1, or read /events");
    },
  );
}
