// Connect serves every method here, in every protocol and encoding. It is loaded at its first call.
import type { IncomingMessage, ServerResponse } from "node:http";
import { Http2ServerRequest, type Http2ServerResponse } from "node:http2";
import type { DescMessage, DescMethod, DescService, JsonValue } from "@bufbuild/protobuf";
import {
  Code,
  ConnectError,
  type ConnectRouter,
  createConnectRouter,
  createContextKey,
  createContextValues,
  type HandlerContext,
  type Interceptor,
} from "@connectrpc/connect";
import type { UniversalHandler, UniversalServerResponse } from "@connectrpc/connect/protocol";
import { errorFromJson } from "@connectrpc/connect/protocol-connect";
import {
  compressionBrotli,
  compressionGzip,
  universalRequestFromNodeRequest,
  universalResponseToNodeResponse,
} from "@connectrpc/connect-node";
import type { Agent } from "../agent.ts";
import { Call } from "../engine/call.ts";
import type { Reader } from "../engine/reader.ts";
import { Fault } from "../fault.ts";
import { proveByNextRequest, proveByPing } from "./arrivals.ts";
import { toWireError } from "./errors.ts";
import { closeAfterAnswer } from "./fast-path.ts";
import { ENVELOPE_BYTES, Meter } from "./meter.ts";
import { binaryPieces, jsonPieces, type LargeFields, PiecedAnswer } from "./pieced-answer.ts";
import { pullStream } from "./pull-stream.ts";
import { toEvent } from "./responses.ts";
import type { EventCall, Route } from "./route.ts";
import { addStandardServices, REFLECTION_ALIAS } from "./standard-services.ts";

const EVENT_BYTES = 64 * 1024;

type NodeRequest = IncomingMessage | Http2ServerRequest;
export type GeneralPath = (
  request: NodeRequest,
  response: ServerResponse | Http2ServerResponse,
  refusal: Fault | undefined,
) => void;

interface Exchange {
  call: Call;
  meter: Meter;
  refusal: Fault | undefined;
  fields?: LargeFields;
  succeeded(call: Call): void;
}

const EXCHANGE = createContextKey<Exchange | undefined>(undefined);

export function createGeneralPath(agent: Agent, routes: readonly Route[]): GeneralPath {
  const router = createConnectRouter({
    // Some clients compress their requests. Compressing answers would cost a local link most of its speed.
    acceptCompression: [compressionGzip, compressionBrotli],
    compressMinBytes: Infinity,
    readMaxBytes: agent.engine.limits.maxMessageBytes,
    // A misspelled field in hand-written JSON must not be dropped in silence.
    jsonOptions: { ignoreUnknownFields: false },
    interceptors: [guard],
  });
  for (const route of routes) addRoute(router, route);
  addStandardServices(router, agent, [...new Set<DescService>(routes.map(({ method }) => method.parent))]);
  const handlers = new Map<string, UniversalHandler | undefined>(
    router.handlers.map((handler) => [handler.requestPath, handler]),
  );
  handlers.set(REFLECTION_ALIAS.path, handlers.get(REFLECTION_ALIAS.of));

  return (request, response, refusal) => {
    const call = new Call();
    response.once("close", () => call.close());
    // What is left of a request is not read, so its connection or stream cannot be used again.
    if (request instanceof Http2ServerRequest) closeAfterAnswer(request.stream, call);
    else keepAliveOnlyIfRead(request, response as ServerResponse);
    const handler = handlers.get(request.url?.split("?", 1)[0] ?? "");
    if (!handler) {
      response.writeHead(404);
      response.end();
      return;
    }
    const connection = request instanceof Http2ServerRequest ? request.stream.session : request.socket;
    const meter = new Meter(agent.engine, call, connection ?? request);
    const succeeded = ({ onArrived }: Call): void => {
      if (!onArrived) return;
      if (request instanceof Http2ServerRequest)
        request.stream.once("finish", () => proveByPing(request.stream, onArrived));
      else response.once("finish", () => proveByNextRequest(request.socket, onArrived));
    };
    const exchange: Exchange = { call, meter, refusal, succeeded };
    const serve = async (): Promise<void> => {
      const universal = universalRequestFromNodeRequest(
        request,
        response,
        undefined,
        createContextValues().set(EXCHANGE, exchange),
      );
      // The meter judges the announced size, and its refusal has a detail that Connect's lacks.
      universal.header.delete("content-length");
      const answer = await handler({ ...universal, body: meteredBody(request, meter, refusal) });
      await universalResponseToNodeResponse(
        exchange.fields ? await splice(answer, handler.method.output, exchange.fields) : answer,
        response,
      );
    };
    // Connect has answered every error that can be answered. This one is the connection's.
    serve().catch(() => response.destroy());
  };
}

/** Adds the large fields to the message that Connect has written without them. */
async function splice(
  answer: UniversalServerResponse,
  schema: DescMessage,
  fields: LargeFields,
): Promise<UniversalServerResponse> {
  const type = answer.header?.get("content-type") ?? "";
  const enveloped = type.startsWith("application/grpc");
  const chunks = (answer.body as AsyncIterable<Uint8Array>)[Symbol.asyncIterator]();
  const head = ((await chunks.next()).value as Uint8Array).subarray(enveloped ? ENVELOPE_BYTES : 0);
  const { length, pieces } = (type.includes("json") ? jsonPieces : binaryPieces)(schema, head, fields);
  if (!enveloped) answer.header?.set("content-length", String(length));
  async function* body(): AsyncIterable<Uint8Array> {
    const envelope = Buffer.alloc(ENVELOPE_BYTES);
    envelope.writeUInt32BE(length, 1);
    if (enveloped) yield envelope;
    yield* pieces;
    yield* { [Symbol.asyncIterator]: () => chunks };
  }
  return { ...answer, body: body() };
}

/** The answer's headers must say that the connection will close, or the caller may send its next call on it. */
function keepAliveOnlyIfRead(request: IncomingMessage, response: ServerResponse): void {
  const wanted = response.shouldKeepAlive;
  response.shouldKeepAlive = false;
  request.once("end", () => {
    if (!response.headersSent) response.shouldKeepAlive = wanted;
  });
}

/** Refuses before the first byte is read, and otherwise passes the request through its meter. */
async function* meteredBody(request: NodeRequest, meter: Meter, refusal: Fault | undefined): AsyncIterable<Uint8Array> {
  try {
    if (refusal) throw refusal;
    const enveloped = /^application\/(grpc|connect\+)/i.test(request.headers["content-type"] ?? "");
    if (!enveloped) meter.expect(Number(request.headers["content-length"] ?? 0));
    const chunks = request.iterator({ destroyOnReturn: false });
    for (let first = true; ; first = false) {
      const next = await new Promise<IteratorResult<Buffer>>((resolve, reject) => {
        meter.onStall = reject;
        chunks.next().then(resolve, reject);
      });
      // A reset ends the request too, and half a request must not run.
      if (next.done && request instanceof Http2ServerRequest && request.aborted)
        throw new ConnectError("the caller left", Code.Canceled);
      if (next.done) return;
      if (first && enveloped && next.value.length >= ENVELOPE_BYTES) meter.expect(next.value.readUInt32BE(1));
      meter.received(next.value.length);
      yield next.value;
    }
  } catch (error) {
    request.pause();
    throw error instanceof Fault ? toConnectError(error) : ConnectError.from(error, Code.Canceled);
  }
}

/** Stands before every handler: checks the token, tells the meter of each message, and translates errors. */
const guard: Interceptor = (next) => async (request) => {
  const exchange = request.contextValues.get(EXCHANGE);
  async function* received<T>(messages: AsyncIterable<T>): AsyncIterable<T> {
    for await (const message of messages) {
      exchange?.meter.complete();
      yield message;
    }
  }
  async function* sent<T>(messages: AsyncIterable<T>): AsyncIterable<T> {
    try {
      yield* messages;
    } catch (error) {
      throw toConnectError(error);
    }
  }
  try {
    if (exchange?.refusal) throw exchange.refusal;
    if (!request.stream) exchange?.meter.complete(true);
    const response = await next(request.stream ? { ...request, message: received(request.message) } : request);
    return response.stream ? { ...response, message: sent(response.message) } : response;
  } catch (error) {
    throw toConnectError(error);
  }
};

function toConnectError(error: unknown): ConnectError {
  if (error instanceof ConnectError) return error;
  return errorFromJson(
    toWireError(error).json as JsonValue,
    undefined,
    new ConnectError("a fault in the agent", Code.Internal),
  );
}

/** The call ends at its deadline too, which Connect only signals. */
function callOf(context: HandlerContext): Call {
  const call = new Call();
  context.values.get(EXCHANGE)?.call.onClose(() => call.close());
  context.signal.addEventListener("abort", () => context.signal.reason?.code === Code.DeadlineExceeded && call.close());
  return call;
}

function addRoute(router: ConnectRouter, route: Route): void {
  const rpc = router.rpc as unknown as (
    method: DescMethod,
    implementation: (request: never, context: HandlerContext) => unknown,
  ) => void;
  if (route.kind === "unary") {
    rpc.call(router, route.method, async (request: unknown, context) => {
      const call = callOf(context);
      const response = await route.handle(request, call);
      if (context.signal.aborted) throw ConnectError.from(context.signal.reason, Code.Canceled);
      const exchange = context.values.get(EXCHANGE) as Exchange;
      exchange.succeeded(call);
      if (!(response instanceof PiecedAnswer)) return response;
      exchange.fields = response.fields;
      return response.message;
    });
    return;
  }
  if (route.kind === "stream") {
    rpc.call(router, route.method, (request: unknown, context) => pullStream(route, request, callOf(context)));
    return;
  }
  rpc.call(router, route.method, async function* (request: unknown, context) {
    const call = callOf(context);
    const events = route.open(call);
    try {
      const reader = await (route.method.methodKind === "bidi_streaming"
        ? receiveAll(events, request as AsyncIterable<unknown>)
        : events.receive(request));
      if (reader) yield* sendAll(reader, call);
      if (!reader?.ended) throw ConnectError.from(context.signal.reason ?? "the caller left", Code.Canceled);
      context.values.get(EXCHANGE)?.succeeded(call);
    } catch (error) {
      throw events.explain(error);
    }
  });
}

/** Goes on reading after it has given the reader, so that no acknowledgement waits behind output. */
function receiveAll(events: EventCall, messages: AsyncIterable<unknown>): Promise<Reader> {
  return new Promise((resolve, reject) => {
    let opening: Promise<Reader> | undefined;
    const receive = async (): Promise<void> => {
      for await (const message of messages) {
        const reader = events.receive(message);
        reader?.then(resolve, reject);
        opening ??= reader;
      }
      if (!opening) throw new Fault("PROTOCOL_ERROR", "the request ended before a whole message");
    };
    receive().catch((error) => (opening ? opening.then((reader) => reader.fail(error), reject) : reject(error)));
  });
}

async function* sendAll(reader: Reader, call: Call): AsyncIterable<unknown> {
  call.onClose(() => reader.onWake());
  while (!reader.ended && !call.closed) {
    const event = reader.next(EVENT_BYTES);
    if (event) yield toEvent(event);
    else
      await new Promise<void>((resolve) => {
        reader.onWake = resolve;
      });
  }
}
