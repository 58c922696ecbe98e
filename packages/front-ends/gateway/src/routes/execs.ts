import { DEFAULT_LIMITS } from "@guestwire/protocol";
import { z } from "@hono/zod-openapi";
import type { Executions } from "../execs/executions.ts";
import { OUTCOMES, type Outcome } from "../execs/outcome.ts";
import { ExecRecord, StartRequest, Status } from "../execs/record.ts";
import { closeSignal } from "../http/event-stream.ts";
import { type App, answer, answers, ById, ByName, Cursor, jsonBody } from "./schemas.ts";

const Label = z.string().regex(/^[^=]+=/, "must be KEY=value");
const ListQuery = z.object({
  guest: z.string().optional(),
  status: Status.optional(),
  outcome: z
    .enum(OUTCOMES)
    .optional()
    .describe("`succeeded` is exit code 0, and `failed` is any other ending but a cancel"),
  exitCode: z
    .string()
    .regex(/^\d{1,3}$/, "must be a whole number")
    .transform(Number)
    .optional(),
  command: z.string().max(1000).optional().describe("Plain text that its command line holds, in any case"),
  label: z
    .preprocess((given) => [given].flat(), z.array(Label).max(DEFAULT_LIMITS.maxLabels))
    .optional()
    .describe("KEY=value. If it is given several times, a record must have each"),
  limit: Cursor.min(1).max(1000).default(100),
  before: Cursor.optional().describe("The last page's `next`"),
});
const Page = z.object({ execs: z.array(ExecRecord), next: z.int().nullable().describe("Null on the last page") });
const GuestCounts = z
  .object({ guest: z.string(), running: z.int(), failed: z.int(), succeeded: z.int(), cancelled: z.int() })
  .openapi("GuestCounts");
export type GuestCounts = z.infer<typeof GuestCounts>;
const NONE: Record<Outcome, number> = { running: 0, failed: 0, succeeded: 0, cancelled: 0 };
const IdempotencyKey = z.string().min(1).max(255).describe("A repeat with this key is answered with the first one");

export function addExecRoutes(app: App, executions: Executions): void {
  app.openapi(
    {
      method: "post",
      path: "/v1/guests/{name}/execs",
      summary: "Start a durable execution",
      request: {
        params: ByName,
        headers: z.object({ "idempotency-key": IdempotencyKey.optional() }),
        body: jsonBody(StartRequest),
      },
      responses: answers({ 202: answer("It is stored, and runs once at most", ExecRecord) }),
    },
    async (c) => {
      const record = await executions.start(
        c.req.valid("param").name,
        c.req.valid("json"),
        c.req.header("idempotency-key"),
      );
      return c.json(record, 202, { location: `/v1/execs/${record.id}` });
    },
  );
  app.openapi(
    {
      method: "get",
      path: "/v1/execs",
      summary: "List durable executions, newest first",
      request: { query: ListQuery },
      responses: answers({ 200: answer("One page", Page) }),
    },
    async (c) => {
      const { limit, label, ...fields } = c.req.valid("query");
      const filter = { ...fields, labels: label?.map(splitLabel), limit: limit + 1 };
      const rows = await executions.list(filter, closeSignal(c.env.outgoing));
      const next = rows.splice(limit).length > 0 ? (rows.at(-1)?.number ?? null) : null;
      return c.json({ execs: rows.map((row) => executions.describe(row)), next }, 200);
    },
  );
  app.openapi(
    {
      method: "get",
      path: "/v1/counts",
      summary: "Count the durable executions that are kept, by guest and outcome",
      responses: answers({ 200: answer("Removed guests are included", z.object({ counts: z.array(GuestCounts) })) }),
    },
    (c) => {
      const byGuest = new Map<string, GuestCounts>();
      for (const { guest, outcome, count } of executions.counts()) {
        byGuest.set(guest, { guest, ...NONE, ...byGuest.get(guest), [outcome]: count });
      }
      return c.json({ counts: [...byGuest.values()] }, 200);
    },
  );
  app.openapi(
    {
      method: "get",
      path: "/v1/execs/{id}",
      summary: "Read a record",
      request: { params: ById },
      responses: answers({ 200: answer("The record", ExecRecord) }),
    },
    (c) => c.json(executions.describe(executions.get(c.req.valid("param").id)), 200),
  );
  app.openapi(
    {
      method: "post",
      path: "/v1/execs/{id}/cancel",
      summary: "Stop an execution and all that it started",
      request: { params: ById },
      responses: answers({ 202: answer("The stop is under way, or it had finished", ExecRecord) }),
    },
    (c) => c.json(executions.cancel(c.req.valid("param").id), 202),
  );
  app.openapi(
    {
      method: "delete",
      path: "/v1/execs/{id}",
      summary: "Remove a finished execution, with its log and its Idempotency-Key",
      request: { params: ById },
      responses: answers({ 204: { description: "It was removed" } }),
    },
    async (c) => {
      await executions.remove(c.req.valid("param").id);
      return c.body(null, 204);
    },
  );
}

function splitLabel(text: string): [key: string, value: string] {
  const at = text.indexOf("=");
  return [text.slice(0, at), text.slice(at + 1)];
}
