import { VMError } from "@guestwire/client";
import { VERSION } from "@guestwire/protocol";
import { OpenAPIHono, z } from "@hono/zod-openapi";
import type { Executions } from "../execs/executions.ts";
import type { Guests } from "../guests/guests.ts";
import { boundBodies } from "../http/bodies.ts";
import { errorAnswer, refuseInvalid } from "../http/errors.ts";
import type { Metrics } from "../http/metrics.ts";
import { addEventRoutes } from "./events.ts";
import { addExecRoutes } from "./execs.ts";
import { addFileRoutes } from "./files.ts";
import { addGuestRoutes } from "./guests.ts";
import { addLogRoutes } from "./logs.ts";
import { addOneShotRoutes } from "./one-shot.ts";
import { addPage } from "./page.ts";
import { addReadFileRoute } from "./read-file.ts";
import { type App, answers } from "./schemas.ts";
import { addStatsRoute } from "./stats.ts";

export function createApp(parts: { guests: Guests; executions: Executions; metrics: Metrics }): App {
  const { guests, executions, metrics } = parts;
  const app: App = new OpenAPIHono({
    defaultHook: (result) => (result.success ? undefined : refuseInvalid(result.error)),
  });
  app.onError((error) => {
    const { status, body } = errorAnswer(error);
    return Response.json(body, { status });
  });
  app.notFound(({ req }) => {
    throw new VMError("NOT_FOUND", `there is no route ${req.method} ${req.path}: /v1/openapi.json lists them`);
  });
  app.post("/v1/*", boundBodies());

  addGuestRoutes(app, guests, executions);
  addOneShotRoutes(app, guests);
  addFileRoutes(app, guests);
  addReadFileRoute(app, guests);
  addStatsRoute(app, guests);
  addExecRoutes(app, executions);
  addEventRoutes(app, executions);
  addLogRoutes(app, executions);
  addPage(app);

  const exposition = { description: "The text format", content: { "text/plain": { schema: z.string() } } };
  app.openapi(
    { method: "get", path: "/metrics", summary: "Prometheus metrics", responses: answers({ 200: exposition }) },
    async (c) => c.text(await metrics.registry.metrics(), 200, { "content-type": metrics.registry.contentType }),
  );
  app.openAPIRegistry.registerComponent("securitySchemes", "token", { type: "http", scheme: "bearer" });
  app.doc31("/v1/openapi.json", {
    openapi: "3.1.0",
    info: { title: "guestwire gateway", version: VERSION },
    security: [{ token: [] }],
  });
  return app;
}
