// Connections: which HTTP each one speaks, its bounds and its liveness, and which path serves each call.
import { createServer as createHttp1Server, type Server as Http1Server } from "node:http";
import {
  createServer as createHttp2Server,
  type Http2Server,
  Http2ServerRequest,
  Http2ServerResponse,
  type IncomingHttpHeaders,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from "node:http2";
import { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { keepAlive } from "@guestwire/transport/listen";
import type { Agent } from "../agent.ts";
import { log } from "../log.ts";
import { refuseToken } from "../system/token.ts";
import { noteRequest } from "./arrivals.ts";
import { serveFast, takesFastPath } from "./fast-path.ts";
import type { GeneralPath } from "./general-path.ts";
import { guestRoutes } from "./guest-routes.ts";
import { processRoutes } from "./process-routes.ts";
import { pathOf, type Route } from "./route.ts";
import { systemRoutes } from "./system-routes.ts";
import { Turns } from "./turns.ts";

/** Every HTTP/2 connection begins with these letters, and no HTTP/1.1 request does. */
const HTTP2_PREFACE = "PRI";
/** At the agent's end, how long open calls get to deliver their last bytes. */
const CLOSE_MS = 2000;
const MiB = 1024 * 1024;
/**
 * Node stops reading while a write is pending, and so may a caller. One windowful must therefore fit in the kernel's
 * buffer, or each could wait for the other: by default 208 KiB for a Unix socket and 256 KiB for vsock. Pipes and TCP
 * promise less, and keep HTTP/2's own 64 KiB.
 */
const SOCKET_WINDOW_BYTES = 192 * 1024;

export class Server {
  readonly #routes: Map<string, Route>;
  readonly #http2: Http2Server;
  #http1: Http1Server | undefined;
  #general: Promise<GeneralPath> | undefined;
  readonly #connections = new Set<Duplex>();
  readonly #sessions = new Set<ServerHttp2Session>();
  /** For each connection that has not yet made an accepted call, the timer that closes it. */
  readonly #probation = new WeakMap<object, NodeJS.Timeout>();
  #onIdle = (): void => {};

  constructor(
    private readonly agent: Agent,
    private readonly onDisconnect: () => void,
  ) {
    const { limits } = agent.engine;
    this.#routes = new Map(
      [...processRoutes(agent), ...systemRoutes(agent), ...guestRoutes(agent, () => this.#connections.size)].map(
        (route) => [pathOf(route.method), route],
      ),
    );
    this.#http2 = createHttp2Server({
      settings: { maxConcurrentStreams: limits.maxStreams },
      // Node counts queued answers against this and refuses new calls past it. The budget is the real bound.
      maxSessionMemory: Math.ceil((4 * limits.memoryBudgetBytes) / MiB) + 64,
    });
  }

  accept(connection: Duplex): void {
    const { maxConnections, silenceMs } = this.agent.engine.limits;
    connection.on("error", () => connection.destroy());
    if (connection.destroyed) this.onDisconnect();
    if (connection.destroyed || this.#connections.size >= maxConnections) {
      connection.destroy();
      return;
    }
    this.#connections.add(connection);
    if (!this.agent.private)
      this.#probation.set(
        connection,
        setTimeout(() => connection.destroy(), silenceMs),
      );
    connection.once("close", () => {
      clearTimeout(this.#probation.get(connection));
      this.#connections.delete(connection);
      if (this.#connections.size === 0) this.#onIdle();
      this.onDisconnect();
    });
    const sniff = (): void => {
      const head: Buffer | null = connection.read(HTTP2_PREFACE.length);
      if (!head) return;
      connection.off("readable", sniff);
      if (connection.readableEnded || head.length < HTTP2_PREFACE.length) return void connection.destroy();
      connection.unshift(head);
      if (head.toString("latin1") === HTTP2_PREFACE) this.#serveHttp2(connection);
      else this.#serveHttp1(connection);
    };
    connection.on("readable", sniff);
  }

  /** Resolves when open calls have ended, or have had their time. */
  async close(): Promise<void> {
    for (const session of this.#sessions) session.close();
    this.#http1?.closeIdleConnections();
    if (this.#connections.size === 0) return;
    await new Promise<void>((resolve) => {
      this.#onIdle = resolve;
      setTimeout(resolve, CLOSE_MS);
    });
  }

  #serveHttp2(connection: Duplex): void {
    // The server announces the session before `emit` returns.
    this.#http2.once("session", (session) => {
      this.#sessions.add(session);
      if (!this.agent.private && connection instanceof Socket && connection.remoteFamily === undefined) {
        session.settings({ initialWindowSize: SOCKET_WINDOW_BYTES });
        session.setLocalWindowSize(SOCKET_WINDOW_BYTES);
      }
      session.on("error", (error) => log("debug", "connection-failed", { error: error.message }));
      session.on("close", () => this.#sessions.delete(session));
      const turns = new Turns();
      session.on("stream", (stream: ServerHttp2Stream, headers: IncomingHttpHeaders, _flags: number, raw: string[]) =>
        this.#serveStream(connection, turns, stream, headers, raw),
      );
      // A private agent's caller may be suspended for as long as it likes: its pipe tells when it is gone.
      if (!this.agent.private)
        keepAlive(session, connection, this.agent.engine.limits, {
          // With no token to prove, answering is enough.
          onAnswer: () => {
            if (this.agent.management.tokenDigest === undefined) clearTimeout(this.#probation.get(connection));
          },
          onSilence: () => log("info", "connection-silent", { silenceMs: this.agent.engine.limits.silenceMs }),
        });
    });
    this.#http2.emit("connection", connection);
  }

  #serveStream(
    connection: Duplex,
    turns: Turns,
    stream: ServerHttp2Stream,
    headers: IncomingHttpHeaders,
    rawHeaders: string[],
  ): void {
    stream.on("error", () => {});
    if (stream.closed || stream.destroyed) return;
    const refusal = this.#authenticate(connection, headers.authorization);
    const route = this.#routes.get(headers[":path"] ?? "");
    if (route && takesFastPath(route, headers)) serveFast(this.agent.engine, route, stream, headers, refusal, turns);
    else
      this.#serveGeneral(
        new Http2ServerRequest(stream, headers, {}, rawHeaders),
        new Http2ServerResponse(stream),
        refusal,
      );
  }

  #serveHttp1(connection: Duplex): void {
    if (!this.#http1) {
      const { silenceMs } = this.agent.engine.limits;
      // The meter times request bodies.
      const timeouts = { requestTimeout: 0, headersTimeout: silenceMs, keepAliveTimeout: silenceMs };
      this.#http1 = createHttp1Server(timeouts, (request, response) => {
        noteRequest(request.socket);
        this.#serveGeneral(request, response, this.#authenticate(request.socket, request.headers.authorization));
      });
      // Node begins to enforce the timeouts at this event.
      this.#http1.emit("listening");
    }
    // Node calls this after a last answer. Closing on unread bytes sends a reset, which could overtake that answer.
    const destroySoon = (): void => {
      connection.end();
      setTimeout(() => connection.destroy(), this.agent.engine.limits.silenceMs).unref();
    };
    this.#http1.emit("connection", Object.assign(connection, { destroySoon }));
    connection.resume();
  }

  #serveGeneral(...[request, response, refusal]: Parameters<GeneralPath>): void {
    let left = false;
    response.once("close", () => {
      left = true;
    });
    this.#general ??= import("./general-path.ts").then((path) =>
      path.createGeneralPath(this.agent, [...this.#routes.values()]),
    );
    void this.#general.then((serve) => left || serve(request, response, refusal));
  }

  #authenticate(connection: object, authorization: string | undefined): ReturnType<typeof refuseToken> {
    const refusal = refuseToken(this.agent.management.tokenDigest, authorization);
    if (!refusal) clearTimeout(this.#probation.get(connection));
    return refusal;
  }
}
