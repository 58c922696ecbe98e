import { z } from "@hono/zod-openapi";
import { RUN_FIELDS } from "../execs/record.ts";
import type { Guests } from "../guests/guests.ts";
import { closeSignal } from "../http/event-stream.ts";
import { type App, answer, answers, ByName, jsonBody } from "./schemas.ts";

const WriteRequest = z
  .strictObject({
    path: z.string().min(1).describe("A relative one starts at the workspace"),
    text: z.string().optional(),
    base64: z.base64().optional(),
    mkdir: z.boolean().default(false).describe("Creates the folders that lead to it"),
    mode: z.int().min(0).max(0o7777).optional().describe("Default: that of the file it replaces, or 420 (0o644)"),
    user: RUN_FIELDS.user,
  })
  .refine(({ text, base64 }) => (text === undefined) !== (base64 === undefined), "give either text or base64");

export function addFileRoutes(app: App, guests: Guests): void {
  app.openapi(
    {
      method: "post",
      path: "/v1/guests/{name}/fs/write",
      summary: "Create or replace a file in one step",
      request: { params: ByName, body: jsonBody(WriteRequest) },
      responses: answers({
        200: answer("It was written", z.object({ path: z.string(), size: z.int(), mode: z.int() })),
      }),
    },
    async (c) => {
      const { path, text, base64 = "", mkdir, ...settings } = c.req.valid("json");
      const options = { ...settings, createParents: mkdir, signal: closeSignal(c.env.outgoing) };
      const vm = await guests.get(c.req.valid("param").name).reach();
      const { size, mode } = await vm.files.write(path, text ?? Buffer.from(base64, "base64"), options);
      return c.json({ path, size, mode }, 200);
    },
  );
}
