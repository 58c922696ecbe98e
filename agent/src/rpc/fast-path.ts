// Serves the Connect protocol's plainest form (binary, HTTP/2, no compression, no deadline) straight
// on node:http2. The bytes on the wire, the routes, the token and the limits are the general path's.
import { constants, type IncomingHttpHeaders, type ServerHttp2Stream } from "node:http2";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { encodeMessage } from "@guestwire/protocol";
import type { Engine } from "../engine/engine.ts";
import type { Reader } from "../engine/reader.ts";
import { Fault } from "../fault.ts";
import { proveByPing } from "./arrivals.ts";
import { endEnvelope, messageEnvelope } from "./envelopes.ts";
import { toWireError } from "./errors.ts";
import { EventSender, type EventWire, SMALL_FRAME_BYTES } from "./event-sender.ts";
import { binaryDecoder } from "./incoming/binary.ts";
import { RequestReader, type RequestSink } from "./incoming/request-reader.ts";
import type { Meter } from "./metering/meter.ts";
import { binaryPieces, writePieces } from "./pieced-answer.ts";
import type { Route } from "./route.ts";
import type { Turns } from "./turns.ts";
import { answerUnary, holdUntilRead, type UnaryAnswer } from "./unary-answer.ts";

const UNARY_TYPE = "application/proto";
const STREAM_TYPE = "application/connect+proto";
const NO_DATE = { sendDate: false } as object;
/** How long a caller may keep its side open after the answer has left. */
const LINGER_MS = 5000;
/** An answer up to this size is written together with its end. */
const ONE_FRAME_BYTES = 16 * 1024;

export function takesFastPath(route: Route, headers: IncomingHttpHeaders): boolean {
  const encoding = headers[route.kind === "unary" ? "content-encoding" : "connect-content-encoding"];
  return (
    headers[":method"] === "POST" &&
    headers["content-type"] === (route.kind === "unary" ? UNARY_TYPE : STREAM_TYPE) &&
    (encoding === undefined || encoding === "identity") &&
    (headers["connect-protocol-version"] ?? "1") === "1" &&
    headers["connect-timeout-ms"] === undefined
  );
}

export interface FastExchange {
  engine: Engine;
  stream: ServerHttp2Stream;
  headers: IncomingHttpHeaders;
  meter: Meter;
  turns: Turns;
}

export function serveFast(route: Route, exchange: FastExchange): void {
  const { stream } = exchange;
  // A reset stream closes only once its buffered request has been read. Not at once: Node emits this before it has
  // told nghttp2, which would then ask the destroyed stream for its data, and make empty frames without end.
  stream.on("aborted", () => process.nextTick(() => stream.destroy()));
  if (route.kind === "unary") serveUnary(route, exchange);
  else if (route.kind === "stream") serveStream(route, exchange);
  else serveEvents(route, exchange);
}

function serveUnary(route: Route & { kind: "unary" }, exchange: FastExchange): void {
  const { stream, meter } = exchange;
  const { output } = route.method;
  const fail = (error: unknown): void => {
    if (!stream.writable || stream.headersSent) return;
    const { httpStatus, json } = toWireError(error);
    const body = Buffer.from(JSON.stringify(json));
    stream.respond({ ":status": httpStatus, "content-type": "application/json" }, NO_DATE);
    holdUntilRead(meter, body.length);
    endFailed(exchange, body);
  };
  const send = (answer: UnaryAnswer): void => {
    if (!stream.writable) return;
    const head = encodeMessage(output, answer.message as MessageInitShape<typeof output>);
    const body = binaryPieces(output, head, answer.fields);
    holdUntilRead(meter, head.length, answer);
    const { onArrived } = meter.call;
    if (body.length === head.length && head.length <= ONE_FRAME_BYTES && (!onArrived || canLeave(stream, head))) {
      stream.respond({ ":status": 200, "content-type": UNARY_TYPE }, NO_DATE);
      if (onArrived) proveByPing(stream, onArrived);
      stream.end(head);
      return;
    }
    // With the length, a caller can tell an answer that was cut off from a whole one.
    stream.respond({ ":status": 200, "content-type": UNARY_TYPE, "content-length": body.length }, NO_DATE);
    const goOn = (bytes: number): boolean => {
      meter.written(bytes);
      return stream.writable;
    };
    void writePieces(stream, body, goOn).then((whole) => whole && endWritten(exchange));
  };
  if (meter.refusal) fail(meter.refusal);
  else
    readRequest(route, exchange, {
      receive: (request) => answerUnary(route, request, meter).then(send),
      pauses: false,
      borrows: () => route.borrows === true,
      fail,
    });
}

function serveEvents(route: Route & { kind: "events" }, exchange: FastExchange): void {
  const { stream, meter, engine, turns } = exchange;
  stream.respond({ ":status": 200, "content-type": STREAM_TYPE }, NO_DATE);
  if (meter.refusal) {
    refuseStream(exchange, meter.refusal);
    return;
  }
  const events = route.open(meter.call);
  let reader: Reader | undefined;
  let opened = false;
  const finish = (last: Buffer | undefined, error: unknown): void => {
    if (!stream.writable) return;
    if (error !== undefined) {
      request.stop();
      refuseStream(exchange, events.explain(error));
      return;
    }
    const bytes = last ? Buffer.concat([last, endEnvelope({})]) : endEnvelope({});
    if (bytes.length > SMALL_FRAME_BYTES) meter.holdFrame(bytes.length);
    request.stop();
    meter.awaitStreamReading();
    if (meter.call.onArrived) stream.write(bytes, () => endWritten(exchange));
    else end(exchange, bytes);
  };
  const send = (opening: Reader): void => {
    reader = opening;
    const write: EventWire["write"] = (bytes, done) => {
      const go = (over?: () => void): void => {
        const left = (error?: Error | null): void => {
          over?.();
          done(error);
        };
        if (stream.writable) stream.write(bytes, left);
        else left(new Error("the stream is closed"));
      };
      if (bytes.length > SMALL_FRAME_BYTES) turns.take(go);
      else go();
    };
    new EventSender(reader, { write, finish }, engine.budget, meter);
  };
  const request = readRequest(route, exchange, {
    receive: (message) => {
      opened = true;
      return events.receive(message)?.then(send);
    },
    pauses: false,
    // A start keeps parts of its message. Input is written or copied at once.
    borrows: () => opened,
    fail: (error) => {
      stream.resume();
      if (reader) reader.fail(error);
      else finish(undefined, error);
    },
  });
}

function serveStream(route: Route & { kind: "stream" }, exchange: FastExchange): void {
  const { stream, meter } = exchange;
  stream.respond({ ":status": 200, "content-type": STREAM_TYPE }, NO_DATE);
  if (meter.refusal) {
    refuseStream(exchange, meter.refusal);
    return;
  }
  const finish = (error?: unknown): void => {
    if (!stream.writable || meter.call.closed) return;
    request.stop();
    meter.awaitStreamReading();
    if (error === undefined) end(exchange, endEnvelope({}));
    else refuseStream(exchange, error);
  };
  const served = route.open(
    meter.call,
    (message) =>
      new Promise((resolve, reject) => {
        const gone = (): void => reject(new Fault("ABORTED", "the caller left"));
        if (!stream.writable) return gone();
        const [head, data] = messageEnvelope(route.method.output, message);
        const written = (error?: Error | null): void => {
          meter.written(data?.length ?? 0);
          if (error) gone();
          else resolve();
        };
        stream.cork();
        if (data) stream.write(head);
        stream.write(data ?? head, written);
        stream.uncork();
      }),
  );
  served.done.then(() => finish(), finish);
  const request = readRequest(route, exchange, {
    receive: (message) => {
      if (route.givesWay) meter.awaitStreamReading();
      return served.receive(message);
    },
    ended: () => served.ended?.(),
    pauses: true,
    borrows: () => route.borrows === true,
    fail: (error) => finish(error),
  });
}

function readRequest(route: Route, { engine, stream, headers, meter }: FastExchange, sink: RequestSink): RequestReader {
  const single = route.kind === "unary";
  const announced = single ? headers["content-length"] : undefined;
  const form = {
    schema: route.method.input,
    decoder: binaryDecoder,
    enveloped: !single,
    single,
    announcedBytes: announced === undefined ? undefined : Number(announced),
  };
  const reader = new RequestReader(stream, meter, engine.limits, form, sink);
  stream.on("data", (chunk: Buffer) => reader.push(chunk));
  stream.on("end", () => stream.aborted || reader.end());
  reader.start();
  return reader;
}

/** Whether flow control lets these bytes go now, as the first of their stream. */
function canLeave({ session }: ServerHttp2Stream, bytes: Uint8Array): boolean {
  const window = Math.min(session?.remoteSettings.initialWindowSize ?? 0, session?.state.remoteWindowSize ?? 0);
  return bytes.length <= window;
}

function end({ stream, meter }: FastExchange, bytes?: Uint8Array): void {
  stream.end(bytes);
  if (!stream.readableEnded) stream.once("finish", () => closeAfterAnswer(stream, meter, stream.isPaused()));
}

/** Ends a successful answer whose bytes have all been written. */
function endWritten(exchange: FastExchange): void {
  const { stream, meter } = exchange;
  if (!stream.writable) return;
  if (meter.call.onArrived) proveByPing(stream, meter.call.onArrived);
  end(exchange);
}

function refuseStream(exchange: FastExchange, error: unknown): void {
  const bytes = endEnvelope({ error: toWireError(error).json });
  holdUntilRead(exchange.meter, bytes.length);
  endFailed(exchange, bytes);
}

/** The rest of the request is dropped as it comes, since a stream that nobody reads would hold a window of it. */
function endFailed({ stream, meter }: FastExchange, bytes: Uint8Array): void {
  stream.end(bytes);
  if (!stream.readableEnded) stream.resume().once("finish", () => closeAfterAnswer(stream, meter, true));
}

/** Call it once the whole answer has left. A caller that is still sending is told to stop, at once if it is `unwanted`. */
export function closeAfterAnswer(stream: ServerHttp2Stream, meter: Meter, unwanted: boolean): void {
  if (stream.readableEnded || stream.destroyed) return;
  const timer = setTimeout(
    () => {
      stream.removeAllListeners("data");
      stream.close(constants.NGHTTP2_NO_ERROR);
      stream.resume();
    },
    unwanted ? 0 : LINGER_MS,
  ).unref();
  meter.onClose(() => clearTimeout(timer));
}
