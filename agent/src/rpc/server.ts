// Connections: which HTTP each one speaks, its bounds and its liveness, and which path serves each call.
import {
  createServer as createHttp1Server,
  type Server as Http1Server,
  type IncomingMessage,
  type ServerResponse,
} from "node:http";
import {
  constants,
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
import { costOf } from "./call-costs.ts";
import { cutOffUnread, reset } from "./cut-off.ts";
import { serveFast, takesFastPath } from "./fast-path.ts";
import type { GeneralPath } from "./general-path.ts";
import { guestRoutes } from "./guest-routes.ts";
import type { Meter } from "./metering/meter.ts";
import { Meters, type Peer } from "./metering/meters.ts";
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
  readonly #meters: Meters;
  readonly #connections = new Map<Duplex, Peer>();
  readonly #sessions = new Set<ServerHttp2Session>();
  /** For each connection that has not yet made an accepted call, the timer that closes it. */
  readonly #probation = new WeakMap<object, NodeJS.Timeout>();
  #onIdle = (): void => {};

  constructor(
    private readonly agent: Agent,
    private readonly onDisconnect: () => void,
  ) {
    const { limits, budget } = agent.engine;
    this.#meters = new Meters(budget, limits);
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
    const peer = connection.destroyed || this.#connections.size >= maxConnections ? undefined : this.#meters.connect();
    if (!peer) {
      connection.destroy();
      return;
    }
    this.#connections.set(connection, peer);
    if (!this.agent.private)
      this.#probation.set(
        connection,
        setTimeout(() => connection.destroy(), silenceMs),
      );
    connection.once("close", () => {
      clearTimeout(this.#probation.get(connection));
      this.#connections.delete(connection);
      this.#meters.disconnect(peer);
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
    const peer = this.#connections.get(connection);
    const refusal = this.#authenticate(connection, headers.authorization);
    const open = (route: Route | undefined, path: "fast" | "general"): Meter | undefined => {
      if (!peer || stream.destroyed) return undefined;
      const hangUp = (): void => reset(stream, constants.NGHTTP2_ENHANCE_YOUR_CALM);
      // A private agent ends with its one connection.
      const cutOff = (): boolean => cutOffUnread(stream, connection, !this.agent.private);
      const { overheadBytes, priority } = costOf(route, path, rawHeaders);
      const meter = this.#meters.open({ peer, refusal, hangUp, cutOff, overheadBytes, priority });
      if (meter) stream.on("close", () => meter.close());
      else reset(stream, constants.NGHTTP2_REFUSED_STREAM);
      return meter;
    };
    const route = this.#routes.get(headers[":path"] ?? "");
    if (route && takesFastPath(route, headers)) {
      const meter = open(route, "fast");
      if (meter) serveFast(route, { engine: this.agent.engine, stream, headers, meter, turns });
    } else {
      const request = new Http2ServerRequest(stream, headers, {}, rawHeaders);
      this.#serveGeneral(request, new Http2ServerResponse(stream), (found) => open(found, "general"));
    }
  }

  #serveHttp1(connection: Duplex): void {
    if (!this.#http1) {
      const { silenceMs } = this.agent.engine.limits;
      // The meter times request bodies.
      const timeouts = { requestTimeout: 0, headersTimeout: silenceMs, keepAliveTimeout: silenceMs };
      this.#http1 = createHttp1Server(timeouts, (request, response) => this.#serveRequest(request, response));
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

  #serveRequest(request: IncomingMessage, response: ServerResponse): void {
    const { socket } = request;
    noteRequest(socket);
    const refusal = this.#authenticate(socket, request.headers.authorization);
    const hangUp = (): void => void socket.destroy();
    this.#serveGeneral(request, response, (route) => {
      const peer = socket.destroyed ? undefined : this.#connections.get(socket);
      const meter =
        peer && this.#meters.open({ peer, refusal, hangUp, ...costOf(route, "general", request.rawHeaders) });
      if (meter) response.once("close", () => meter.close());
      else hangUp();
      return meter;
    });
  }

  #serveGeneral(
    request: IncomingMessage | Http2ServerRequest,
    response: ServerResponse | Http2ServerResponse,
    open: (route: Route | undefined) => Meter | undefined,
  ): void {
    this.#general ??= import("./general-path.ts").then((path) =>
      path.createGeneralPath(this.agent, [...this.#routes.values()]),
    );
    void this.#general.then((general) => {
      const route = general.routeAt(request.url?.split("?", 1)[0] ?? "");
      const meter = open(route);
      if (meter) general.serve(route, request, response, meter);
    });
  }

  #authenticate(connection: object, authorization: string | undefined): ReturnType<typeof refuseToken> {
    const refusal = refuseToken(this.agent.management.tokenDigest, authorization);
    if (!refusal) clearTimeout(this.#probation.get(connection));
    return refusal;
  }
}
