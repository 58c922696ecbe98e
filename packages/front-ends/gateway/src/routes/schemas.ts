// The parts that the routes' descriptions share.
import type { Http2Bindings, HttpBindings } from "@hono/node-server";
import { type OpenAPIHono, z } from "@hono/zod-openapi";
import { ErrorBody } from "../http/errors.ts";

export type App = OpenAPIHono<{ Bindings: HttpBindings | Http2Bindings }>;

export const ByName = z.object({ name: z.string() });
export const ById = z.object({ id: z.string() });
export const GuestPath = z
  .string()
  .min(1)
  .describe("A relative one starts at the workspace, and ~/ at the user's home");
export const Cursor = z.coerce.number<string>().int().min(0);
export const Encoding = z.enum(["utf8", "base64"]).default("utf8").describe("Of output. Only base64 keeps every byte");

export function jsonBody<Schema extends z.ZodType>(schema: Schema) {
  return { required: true, content: { "application/json": { schema } } };
}

/** A route's responses: those given, plus the error response that every route has. */
export function answers<const Own extends object>(own: Own) {
  return { ...own, default: answer("Why it was refused, or failed", ErrorBody) };
}

export function answer<Schema extends z.ZodType>(description: string, schema: Schema) {
  return { description, content: { "application/json": { schema } } };
}

export function events(description: string) {
  return { description, content: { "text/event-stream": { schema: z.string() } } };
}
