import { VMError } from "@guestwire/client";
import { z } from "@hono/zod-openapi";
import { RUN_FIELDS } from "../execs/record.ts";
import type { Guests } from "../guests/guests.ts";
import { closeSignal } from "../http/event-stream.ts";
import { type App, answer, answers, ByName, GuestPath, jsonBody } from "./schemas.ts";

const WriteRequest = z
  .strictObject({
    path: GuestPath,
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
      summary: "Create a file, or replace its content",
      request: { params: ByName, body: jsonBody(WriteRequest) },
      responses: answers({
        200: answer("It was written", z.object({ path: z.string(), size: z.int(), mode: z.int() })),
      }),
    },
    async (c) => {
      const { path, text, base64 = "", mkdir, ...settings } = c.req.valid("json");
      const options = { ...settings, createParents: mkdir, signal: closeSignal(c.env.outgoing) };
      const vm = await guests.get(c.req.valid("param").name).reach();
      const inGuest = await vm.files.expandHome(path, { user: options.user, signal: options.signal });
      const { size, mode } = await vm.files
        .write(inGuest, text ?? Buffer.from(base64, "base64"), options)
        .catch((error) => {
          if (!(error instanceof VMError && error.detail.field === "create_parents")) throw error;
          throw new VMError(error.code, `${error.message}: set mkdir`, { ...error.detail, field: "mkdir" });
        });
      return c.json({ path, size, mode }, 200);
    },
  );
}
