// Node's HTTP/2 and HTTP/1.1 servers. They hand every request to Connect.
import { createServer as createHttp1Server, type IncomingMessage, type ServerResponse } from "node:http";
import {
  constants,
  createServer as createHttp2Server,
  Http2ServerRequest,
  Http2ServerResponse,
  type IncomingHttpHeaders,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from "node:http2";
import type { Duplex } from "node:stream";
import {
  afterTrailers,
  closeGently,
  destroyWhenAborted,
  enforceTimeouts,
  keepAliveOnlyIfRead,
  reset,
  WriteScheduler,
  widenWindowSafely,
} from "@guestwire/transport/node-workarounds";
import { log } from "../../log.ts";
import { BASE64_PIECE_BYTES } from "../answers/pieces.ts";
import { ArrivalProofs } from "../arrivals.ts";
import type { Client, Dispatcher, Opening } from "../dispatcher.ts";
import { watchLiveness } from "../liveness.ts";
import { ConnectServer } from "./connect.ts";
import { closeAfterAnswer, cutOffUnread } from "./cut-off.ts";

const MiB = 1024 * 1024;
/** Node's and Connect's objects for one call, and a small answer. */
const CALL_BYTES = 56 * 1024;
/** For each name and each value of a header, beside its text. */
const HEADER_TEXT_BYTES = 64;

/** What the calls on one HTTP/2 connection share. */
interface Http2Connection {
  connection: Duplex;
  client: Client;
  proofs: ArrivalProofs;
  turns: WriteScheduler;
}

interface Http1Client extends Client {
  /** A caller reads an answer before it uses the connection again, so its next request proves this one's arrival. */
  onLastAnswerArrived?: (() => void) | undefined;
}

export class HttpServer {
  readonly #connect: ConnectServer;
  readonly #http2: ReturnType<typeof createHttp2Server>;
  readonly #http1: ReturnType<typeof createHttp1Server>;
  readonly #sessions = new Set<ServerHttp2Session>();
  readonly #http1Clients = new WeakMap<object, Http1Client>();

  constructor(private readonly dispatcher: Dispatcher) {
    const { maxStreams, memoryBudgetBytes, silenceMs } = dispatcher.limits;
    this.#connect = new ConnectServer(dispatcher.routes, dispatcher.meters.charges.budget);
    this.#http2 = createHttp2Server({
      settings: { maxConcurrentStreams: maxStreams },
      // Node counts queued answers against this and refuses new calls past it. The budget is the real bound.
      maxSessionMemory: Math.ceil((4 * memoryBudgetBytes) / MiB) + 64,
    });
    // The meter times request bodies.
    const timeouts = { requestTimeout: 0, headersTimeout: silenceMs, keepAliveTimeout: silenceMs };
    this.#http1 = createHttp1Server(timeouts, (request, response) => this.#serveHttp1Request(request, response));
    enforceTimeouts(this.#http1);
  }

  serve(wire: "http1" | "http2", connection: Duplex, client: Client): void {
    if (wire === "http2") this.#serveHttp2(connection, client);
    else this.#serveHttp1(connection, client);
  }

  closeWhenIdle(): void {
    for (const session of this.#sessions) session.close();
    this.#http1.closeIdleConnections();
  }

  #serveHttp2(connection: Duplex, client: Client): void {
    // The server announces the session before `emit` returns.
    this.#http2.once("session", (session) => {
      this.#sessions.add(session);
      widenWindowSafely(session, connection);
      session.on("error", (error) => log("debug", "connection-failed", { error: error.message }));
      session.on("close", () => this.#sessions.delete(session));
      const shared = { connection, client, proofs: new ArrivalProofs(session), turns: new WriteScheduler() };
      session.on("stream", (stream: ServerHttp2Stream, headers: IncomingHttpHeaders, _flags: number, raw: string[]) => {
        stream.on("error", () => {});
        if (stream.closed || stream.destroyed) return;
        this.#serveHttp2Request(new Http2ServerRequest(stream, headers, {}, raw), shared);
      });
      watchLiveness(session, connection, client, this.dispatcher);
    });
    this.#http2.emit("connection", connection);
  }

  #serveHttp2Request(request: Http2ServerRequest, { connection, client, proofs, turns }: Http2Connection): void {
    const { stream } = request;
    const served = this.dispatcher.begin(client, {
      ...this.#describe(request),
      hangUp: () => reset(stream, constants.NGHTTP2_ENHANCE_YOUR_CALM),
      // A private agent ends with its one connection.
      cutOff: () => cutOffUnread(stream, connection, !this.dispatcher.agent.private),
    });
    if (!served) return void reset(stream, constants.NGHTTP2_REFUSED_STREAM);
    const { meter } = served;
    let onArrived: (() => void) | undefined;
    stream.on("close", () => {
      meter.close();
      // Only now, so that the ping follows the trailers too.
      if (onArrived && !stream.aborted && stream.rstCode === constants.NGHTTP2_NO_ERROR) proofs.add(onArrived);
    });
    destroyWhenAborted(stream);
    afterTrailers(stream, () => closeAfterAnswer(stream, meter, !served.succeeded));
    this.#connect.serve(served, request, new Http2ServerResponse(stream), {
      turns,
      // A stream that nobody reads would hold a window of its request.
      dropRequest: () => request.resume(),
      onWritten: () => {
        onArrived = meter.call.onArrived;
      },
    });
  }

  #serveHttp1(connection: Duplex, client: Client): void {
    this.#http1Clients.set(connection, { ...client });
    this.#http1.emit("connection", closeGently(connection, this.dispatcher.limits.silenceMs));
    connection.resume();
  }

  #serveHttp1Request(request: IncomingMessage, response: ServerResponse): void {
    const { socket } = request;
    const client = this.#http1Clients.get(socket) as Http1Client;
    client.onLastAnswerArrived?.();
    client.onLastAnswerArrived = undefined;
    const hangUp = (): void => void socket.destroy();
    const served = socket.destroyed ? undefined : this.dispatcher.begin(client, { ...this.#describe(request), hangUp });
    if (!served) return void hangUp();
    response.once("close", () => served.meter.close());
    keepAliveOnlyIfRead(request, response);
    this.#connect.serve(served, request, response, {
      dropRequest: () => request.complete || request.pause(),
      onWritten: () =>
        response.once("finish", () => {
          client.onLastAnswerArrived = served.meter.call.onArrived;
        }),
    });
  }

  #describe({ url = "", headers, rawHeaders }: IncomingMessage | Http2ServerRequest): Omit<Opening, "hangUp"> {
    const route = this.dispatcher.routeAt(url.split("?", 1)[0] as string);
    let wireBytes = CALL_BYTES + (route?.kind === "stream" ? BASE64_PIECE_BYTES : 0);
    for (const text of rawHeaders) wireBytes += HEADER_TEXT_BYTES + 2 * text.length;
    return { route, authorization: headers.authorization, wireBytes };
  }
}
