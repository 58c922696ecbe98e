// Checks every request's Host, Origin and token, and sends it on to the pass-through, a WebSocket or the /v1 routes.
import { STATUS_CODES } from "node:http";
import { getRequestListener } from "@hono/node-server";
import type { Executions } from "../execs/executions.ts";
import type { Guests } from "../guests/guests.ts";
import { refuseCall } from "../pass-through/refusal.ts";
import { relayCall } from "../pass-through/relay.ts";
import { createApp } from "../routes/app.ts";
import { DOWNLOAD_LINK } from "../routes/logs.ts";
import { PAGE_FILES } from "../routes/page.ts";
import { createUpgrader } from "../sockets/upgrade.ts";
import type { Access } from "./access.ts";
import { asVMError, errorAnswer } from "./errors.ts";
import { createMetrics } from "./metrics.ts";
import type { Dispatcher, Outgoing } from "./server.ts";

const PASS_THROUGH = /^\/guests\/([^/]*)(.*)$/s;

export function createDispatcher(parts: { access: Access; guests: Guests; executions: Executions }): Dispatcher {
  const { access, guests, executions } = parts;
  const metrics = createMetrics(guests, executions);
  const app = createApp({ guests, executions, metrics });
  const route = getRequestListener(app.fetch);
  const upgrade = createUpgrader(executions, guests, metrics);
  return {
    async request(request, response) {
      const [path = ""] = (request.url ?? "").split("?", 1);
      const [, name, method = ""] = PASS_THROUGH.exec(path) ?? [];
      metrics.watch(name === undefined ? "http" : "pass-through", response);
      response.setHeader("x-content-type-options", "nosniff");
      response.setHeader("cache-control", "no-store");
      try {
        access.checkHostAndOrigin(request);
        if (access.handleCors(request, response)) return;
        if (!PAGE_FILES.has(path) && !DOWNLOAD_LINK.test(path)) access.checkToken(request);
        if (name === undefined) await route(request, response);
        else await relayCall(guests.get(name), method, request, response);
      } catch (error) {
        if (name === undefined) refuse(error, response);
        else refuseCall(asVMError(error), request, response);
      }
    },
    upgrade(request, socket, head) {
      try {
        access.checkHostAndOrigin(request);
        access.checkToken(request);
        upgrade(request, socket, head);
      } catch (error) {
        const { status, body } = errorAnswer(error);
        const head = `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\ncontent-type: application/json\r\nconnection: close`;
        socket.end(`${head}\r\n\r\n${JSON.stringify(body)}`, () => socket.destroy());
      }
    },
  };
}

function refuse(error: unknown, response: Outgoing): void {
  const { status, body } = errorAnswer(error);
  if (response.headersSent) return void response.destroy();
  response.statusCode = status;
  response.setHeader("content-type", "application/json");
  if (status === 401) response.setHeader("www-authenticate", "Bearer");
  response.end(JSON.stringify(body));
}
