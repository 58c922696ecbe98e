// Reading, searching and downloading a stored log of any size.

import { randomBytes } from "node:crypto";
import { VMError } from "@guestwire/client";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { z } from "@hono/zod-openapi";
import type { Executions } from "../execs/executions.ts";
import type { StreamName } from "../execs/redaction.ts";
import { ATTACHMENT_HEADERS, sendAttachment } from "../http/attachment.ts";
import { closeSignal } from "../http/event-stream.ts";
import type { Incoming, Outgoing } from "../http/server.ts";
import { logBytes } from "../logs/download.ts";
import { MAX_SEARCH_CHARACTERS } from "../logs/limits.ts";
import { Line, LinePage, linesBefore, linesFrom } from "../logs/lines.ts";
import { findLine } from "../logs/search.ts";
import { type App, answer, answers, ById, Cursor } from "./schemas.ts";

/**
 * A one-time link that needs no token. A browser streams a download to disk only from a plain link, which has no
 * headers.
 */
export const DOWNLOAD_LINK = /^\/v1\/downloads\/[0-9a-f]{64}$/;
const LINK_LIFE_MS = 60_000;
const MAX_LINKS = 1000;

const StartQuery = z.strictObject({
  from: Cursor.optional().describe("Go forwards from this sequence. Default: 0"),
  before: Cursor.optional().describe("Go backwards from this sequence, or from the log's end if that is less"),
});
const SearchQuery = StartQuery.extend({
  text: z.string().min(1).max(MAX_SEARCH_CHARACTERS).describe("Plain text within one line, in any case"),
});
const StreamQuery = z.strictObject({ stream: z.enum(["stdout", "stderr"]).optional().describe("Default: both") });
const Link = z.object({ path: z.string().describe("It works once, within a minute, without the token") });
const BYTES = {
  description: "What is stored now. A line in brackets stands for each part that is missing",
  content: { "application/octet-stream": { schema: z.string().openapi({ format: "binary" }) } },
};

export function addLogRoutes(app: App, executions: Executions): void {
  const { logs } = executions;
  const locate = (id: string, { from, before }: z.infer<typeof StartQuery>) => {
    if (from !== undefined && before !== undefined) throw new VMError("INVALID_ARGUMENT", "give either from or before");
    const { number } = executions.get(id);
    const sequence = Math.min(before ?? from ?? 0, logs.state(number).sequence);
    return { number, sequence, backwards: before !== undefined };
  };
  app.openapi(
    {
      method: "get",
      path: "/v1/execs/{id}/log/lines",
      summary: "Read a page of the stored log's lines, as a terminal shows them",
      request: { params: ById, query: StartQuery },
      responses: answers({ 200: answer("Up to 500 lines, or 64 KiB", LinePage) }),
    },
    (c) => {
      const { number, sequence, backwards } = locate(c.req.valid("param").id, c.req.valid("query"));
      return c.json((backwards ? linesBefore : linesFrom)(logs, number, sequence), 200);
    },
  );
  app.openapi(
    {
      method: "get",
      path: "/v1/execs/{id}/log/search",
      summary: "Find the nearest line that shows some text",
      request: { params: ById, query: SearchQuery },
      responses: answers({ 200: answer("The line, or null", z.object({ line: z.union([Line, z.null()]) })) }),
    },
    async (c) => {
      const { text, ...query } = c.req.valid("query");
      const { number, ...start } = locate(c.req.valid("param").id, query);
      const line = await findLine(logs, number, { ...start, text, signal: closeSignal(c.env.outgoing) });
      return c.json({ line: line ?? null }, 200);
    },
  );
  addDownloadRoutes(app, executions);
}

function addDownloadRoutes(app: App, executions: Executions): void {
  const links = new Map<string, { id: string; stream?: StreamName }>();
  const download = async (ends: { incoming: Incoming; outgoing: Outgoing }, id: string, stream?: StreamName) => {
    const { guest } = executions.get(id).record;
    const headers = { ...ATTACHMENT_HEADERS, "content-disposition": `attachment; filename="${guest}-${id}.log"` };
    if (ends.incoming.method === "HEAD") return new Response(null, { headers });
    await sendAttachment(ends.outgoing, logBytes(executions, id, stream), { headers });
    return RESPONSE_ALREADY_SENT;
  };
  app.openapi(
    {
      method: "get",
      path: "/v1/execs/{id}/log",
      summary: "Download the stored log",
      request: { params: ById, query: StreamQuery },
      responses: answers({ 200: BYTES }),
    },
    (c) => download(c.env, c.req.valid("param").id, c.req.valid("query").stream),
  );
  app.openapi(
    {
      method: "post",
      path: "/v1/execs/{id}/log/link",
      summary: "Make a link by which a browser downloads the stored log",
      request: { params: ById, query: StreamQuery },
      responses: answers({ 201: answer("The link", Link) }),
    },
    (c) => {
      const { id } = executions.get(c.req.valid("param").id).record;
      if (links.size >= MAX_LINKS) {
        throw new VMError("QUOTA_EXCEEDED", `${MAX_LINKS} download links are unused: use them, or wait a minute`);
      }
      const key = randomBytes(32).toString("hex");
      links.set(key, { id, ...c.req.valid("query") });
      setTimeout(() => links.delete(key), LINK_LIFE_MS).unref();
      return c.json({ path: `/v1/downloads/${key}` }, 201);
    },
  );
  app.openapi(
    {
      method: "get",
      path: "/v1/downloads/{key}",
      summary: "Follow a download link",
      security: [],
      request: { params: z.object({ key: z.string() }) },
      responses: answers({ 200: BYTES }),
    },
    (c) => {
      const { key } = c.req.valid("param");
      const link = links.get(key);
      if (!link) throw new VMError("NOT_FOUND", "this download link was used, or is over a minute old: make another");
      if (c.env.incoming.method !== "HEAD") links.delete(key);
      return download(c.env, link.id, link.stream);
    },
  );
}
