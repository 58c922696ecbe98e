// Connect serves every method here, in every protocol and encoding. It is loaded at its first call.
//
// Connect agrees on the protocol, and writes messages, errors and trailers. It is kept away from large data, of which
// it would hold several uncounted copies: it is given an empty request, while the real one goes through the meter, and
// it is given each answer without its large fields, which are added to what it has written.
import type { IncomingMessage, ServerResponse } from "node:http";
import { Http2ServerRequest, type Http2ServerResponse } from "node:http2";
import type { DescMessage, DescMethod, DescService } from "@bufbuild/protobuf";
import { createConnectRouter, createContextKey, createContextValues, type HandlerContext } from "@connectrpc/connect";
import { createAsyncIterable, type UniversalHandler } from "@connectrpc/connect/protocol";
import {
  compressionBrotli,
  compressionGzip,
  universalRequestFromNodeRequest,
  universalResponseToNodeResponse,
} from "@connectrpc/connect-node";
import type { Agent } from "../agent.ts";
import { proveByNextRequest, proveByPing } from "./arrivals.ts";
import { type ConnectCall, implement } from "./connect-routes.ts";
import { setDeadline, takeTimeoutMs } from "./deadline.ts";
import { ENVELOPE_BYTES, envelopeHeader } from "./envelopes.ts";
import { closeAfterAnswer } from "./fast-path.ts";
import { binaryDecoder } from "./incoming/binary.ts";
import { decompressorFor } from "./incoming/compression.ts";
import { jsonDecoder } from "./incoming/json.ts";
import { type RequestForm, RequestReader } from "./incoming/request-reader.ts";
import type { Meter } from "./metering/meter.ts";
import { binaryPieces, jsonPieces, type LargeFields, type Pieces, writePieces } from "./pieced-answer.ts";
import { pathOf, type Route } from "./route.ts";
import { REFLECTION_ALIAS, standardRoutes } from "./standard-services.ts";
import { holdUntilRead } from "./unary-answer.ts";

type NodeRequest = IncomingMessage | Http2ServerRequest;
type NodeResponse = ServerResponse | Http2ServerResponse;

export interface GeneralPath {
  routeAt(path: string): Route | undefined;
  serve(route: Route | undefined, request: NodeRequest, response: NodeResponse, meter: Meter): void;
}

const CALL = createContextKey<ConnectCall | undefined>(undefined);

export function createGeneralPath(agent: Agent, own: readonly Route[]): GeneralPath {
  const router = createConnectRouter({
    // Some clients compress their requests. Compressing answers would cost a local link most of its speed.
    acceptCompression: [compressionGzip, compressionBrotli],
    compressMinBytes: Infinity,
  });
  const all = [...own, ...standardRoutes(agent, [...new Set<DescService>(own.map(({ method }) => method.parent))])];
  const rpc = router.rpc as unknown as (
    method: DescMethod,
    serve: (empty: never, context: HandlerContext) => unknown,
  ) => void;
  for (const route of all)
    rpc(route.method, (_, context) => implement(route, context.values.get(CALL) as ConnectCall, agent.engine.budget));
  const handlers = new Map(router.handlers.map((handler) => [handler.method, handler]));
  const routes = new Map<string, Route | undefined>(all.map((route) => [pathOf(route.method), route]));
  routes.set(REFLECTION_ALIAS.path, routes.get(REFLECTION_ALIAS.of));

  return {
    routeAt: (path) => routes.get(path),
    serve: (route, request, response, meter) => {
      const handler = route && handlers.get(route.method);
      // Connect has answered every error that can be answered. This one is the connection's.
      if (handler) serve(agent, handler, request, response, meter).catch(() => meter.hangUp());
      else answerNotFound(request, response, meter);
    },
  };
}

async function serve(
  agent: Agent,
  handler: UniversalHandler,
  request: NodeRequest,
  response: NodeResponse,
  meter: Meter,
): Promise<void> {
  const values = createContextValues();
  const universal = universalRequestFromNodeRequest(request, response, undefined, values);
  const { form, isGrpc, isJson } = takeForm(handler.method, universal.header);
  let reader: RequestReader | undefined;
  const call: ConnectCall = {
    meter,
    expired: false,
    succeeded: false,
    read: (sink) => {
      const started = new RequestReader(request, meter, agent.engine.limits, form, sink);
      reader = started;
      request.on("data", (chunk: Buffer) => started.push(chunk));
      request.on("end", () => request.aborted || started.end());
      started.start();
    },
  };
  values.set(CALL, call);
  closeIfUnread(request, response, meter, () => !call.succeeded);

  const timeoutMs = takeTimeoutMs(universal.header, isGrpc);
  const expire = (): void => {
    call.expired = true;
    meter.call.close();
  };
  const cancelDeadline = timeoutMs === undefined ? () => {} : setDeadline(timeoutMs, expire);
  meter.onClose(cancelDeadline);

  const answer = await handler({ ...universal, body: createAsyncIterable([emptyRequest(form.enveloped, isJson)]) });
  const chunks = answer.body ?? createAsyncIterable<Uint8Array>([]);
  const splice = (chunk: Uint8Array, fields: LargeFields): Pieces =>
    addFields(handler.method.output, chunk, fields, form.enveloped, isJson);
  const write = async (pieces: Pieces): Promise<void> => {
    const goOn = (bytes: number): boolean => {
      meter.written(bytes);
      return !meter.closed;
    };
    if (meter.closed || !(await writePieces(response, pieces, goOn))) throw new Error("the caller left");
  };
  const stopReading = (): void => {
    reader?.stop();
    // An HTTP/2 stream that nobody reads would hold a window of its request.
    if (request instanceof Http2ServerRequest) request.resume();
    else if (!request.complete) request.pause();
  };
  const prove = (): void => {
    const { onArrived } = meter.call;
    if (!call.succeeded || !onArrived) return;
    if (request instanceof Http2ServerRequest) proveByPing(request.stream, onArrived);
    else response.once("finish", () => proveByNextRequest(request.socket, onArrived));
  };

  // Connect's writer sends the headers at the first chunk, and the trailers after the last. The bytes between them are
  // written here, where it is known when they have left.
  async function* streamBody(): AsyncIterable<Uint8Array> {
    let begun = false;
    // Connect has refused the call by its headers.
    if (!reader) meter.awaitReading();
    for await (const chunk of chunks) {
      if (!begun) yield new Uint8Array(0);
      begun = true;
      const pieces = splice(chunk, call.fields ?? {});
      call.fields = undefined;
      await write(pieces);
    }
    stopReading();
    prove();
  }
  async function* unaryBody(): AsyncIterable<Uint8Array> {
    // Taken all at once, so that Connect lets go of its copies. gRPC-Web's trailers follow the message.
    const [first, ...others] = await takeAll(chunks);
    cancelDeadline();
    stopReading();
    holdUntilRead(meter, first?.length ?? 0, call.answer);
    if (!first) return;
    const pieces = splice(first, call.answer?.fields ?? {});
    call.answer = undefined;
    if (!form.enveloped) answer.header?.set("content-length", String(pieces.length));
    yield new Uint8Array(0);
    await write(pieces);
    for (const other of others) await write(splice(other, {}));
    prove();
  }
  const body = handler.method.methodKind === "unary" ? unaryBody() : streamBody();
  await universalResponseToNodeResponse({ ...answer, body }, response);
}

/** Reads from the headers how the request is written, and removes those that are not true of the empty one. */
function takeForm(method: DescMethod, header: Headers): { form: RequestForm; isGrpc: boolean; isJson: boolean } {
  const type = header.get("content-type")?.toLowerCase() ?? "";
  const isGrpc = type.startsWith("application/grpc");
  const isJson = /^application\/([\w-]+\+)?json/.test(type);
  const enveloped = isGrpc || type.startsWith("application/connect+");
  const encodingName = isGrpc ? "grpc-encoding" : enveloped ? "connect-content-encoding" : "content-encoding";
  const decompress = decompressorFor(header.get(encodingName) ?? "");
  if (decompress) header.delete(encodingName);
  const announced = enveloped ? null : header.get("content-length");
  header.delete("content-length");
  const form = {
    schema: method.input,
    decoder: isJson ? jsonDecoder : binaryDecoder,
    enveloped,
    single: method.methodKind !== "bidi_streaming",
    announcedBytes: announced === null ? undefined : Number(announced),
    decompress,
  };
  return { form, isGrpc, isJson };
}

function emptyRequest(enveloped: boolean, isJson: boolean): Uint8Array {
  const message = Buffer.from(isJson ? "{}" : "");
  return enveloped ? Buffer.concat([envelopeHeader(message.length), message]) : message;
}

/** Adds large fields to a message that Connect has written without them. */
function addFields(
  schema: DescMessage,
  written: Uint8Array,
  fields: LargeFields,
  enveloped: boolean,
  isJson: boolean,
): Pieces {
  if (Object.keys(fields).length === 0) return binaryPieces(schema, written, fields);
  const message = (isJson ? jsonPieces : binaryPieces)(
    schema,
    written.subarray(enveloped ? ENVELOPE_BYTES : 0),
    fields,
  );
  if (!enveloped) return message;
  function* pieces(): Iterable<Uint8Array> {
    yield envelopeHeader(message.length);
    yield* message.pieces;
  }
  return { ...message, length: ENVELOPE_BYTES + message.length, pieces: pieces() };
}

async function takeAll(chunks: AsyncIterable<Uint8Array>): Promise<Uint8Array[]> {
  const all = [];
  for await (const chunk of chunks) all.push(chunk);
  return all;
}

function answerNotFound(request: NodeRequest, response: NodeResponse, meter: Meter): void {
  closeIfUnread(request, response, meter, () => true);
  meter.awaitReading();
  response.writeHead(404);
  response.end();
}

/** What is left of a request is not read, so its connection or stream cannot be used again. */
function closeIfUnread(request: NodeRequest, response: NodeResponse, meter: Meter, unwanted: () => boolean): void {
  if (request instanceof Http2ServerRequest) {
    // Node sends the trailers a moment after this event, and a reset must not overtake them.
    const { stream } = request;
    stream.once("wantTrailers", () => setImmediate(() => closeAfterAnswer(stream, meter, unwanted())));
  } else {
    keepAliveOnlyIfRead(request, response as ServerResponse);
  }
}

/** The answer's headers must say that the connection will close, or the caller may send its next call on it. */
function keepAliveOnlyIfRead(request: IncomingMessage, response: ServerResponse): void {
  const wanted = response.shouldKeepAlive;
  response.shouldKeepAlive = false;
  request.once("end", () => {
    if (!response.headersSent) response.shouldKeepAlive = wanted;
  });
}
