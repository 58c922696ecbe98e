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
import { ArrivalConfirmer } from "../arrivals.ts";
import type { Client, Dispatcher, Opening } from "../dispatcher.ts";
import { watchLiveness } from "../liveness.ts";
import { ConnectServer } from "./connect.ts";
import { closeAfterAnswer, cutOffUnread } from "./cut-off.ts";

const MiB = 1024 * 1024;
/** The memory charged for one call: Node's and Connect's objects, and a small answer. */
const CALL_BYTES = 56 * 1024;
/** The memory charged for each header name and value, in addition to its text. */
const HEADER_TEXT_BYTES = 64;

/** What the calls on one HTTP/2 connection share. */
interface Http2Connection {
  connection: Duplex;
  client: Client;
  confirmer: ArrivalConfirmer;
  scheduler: WriteScheduler;
}

interface Http1Client extends Client {
  /**
   * Confirms the previous answer. A caller reads an answer before it reuses the connection, so the next request proves
   * that the answer arrived.
   */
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
      // Node counts queued answers against this limit, and refuses new calls beyond it. It is set high, because the
      // budget is the real bound.
      maxSessionMemory: Math.ceil((4 * memoryBudgetBytes) / MiB) + 64,
    });
    // Node's request timeout is off, because the meter enforces its own on request bodies.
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
    // The server emits "session" synchronously during the `emit` below, so this listener gets this connection's
    // session.
    this.#http2.once("session", (session) => {
      this.#sessions.add(session);
      widenWindowSafely(session, connection);
      session.on("error", (error) => log("debug", "connection-failed", { error: error.message }));
      session.on("close", () => this.#sessions.delete(session));
      const shared = { connection, client, confirmer: new ArrivalConfirmer(session), scheduler: new WriteScheduler() };
      session.on("stream", (stream: ServerHttp2Stream, headers: IncomingHttpHeaders, _flags: number, raw: string[]) => {
        stream.on("error", () => {});
        if (stream.closed || stream.destroyed) return;
        this.#serveHttp2Request(new Http2ServerRequest(stream, headers, {}, raw), shared);
      });
      watchLiveness(session, connection, client, this.dispatcher);
    });
    this.#http2.emit("connection", connection);
  }

  #serveHttp2Request(request: Http2ServerRequest, { connection, client, confirmer, scheduler }: Http2Connection): void {
    const { stream } = request;
    const served = this.dispatcher.begin(client, {
      ...this.#describe(request),
      hangUp: () => reset(stream, constants.NGHTTP2_ENHANCE_YOUR_CALM),
      // A private agent exits when its only connection closes, so that connection is never closed for being blocked.
      cutOff: () => cutOffUnread(stream, connection, !this.dispatcher.agent.private),
    });
    if (!served) return void reset(stream, constants.NGHTTP2_REFUSED_STREAM);
    const { meter } = served;
    let onArrived: (() => void) | undefined;
    stream.on("close", () => {
      meter.close();
      // The ping is queued only after the stream has closed, so that it follows the trailers too.
      if (onArrived && !stream.aborted && stream.rstCode === constants.NGHTTP2_NO_ERROR) confirmer.add(onArrived);
    });
    destroyWhenAborted(stream);
    afterTrailers(stream, () => closeAfterAnswer(stream, meter, !served.succeeded));
    this.#connect.serve(served, request, new Http2ServerResponse(stream), {
      scheduler,
      // The request is drained, because an unread stream would keep a whole flow-control window in memory.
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
