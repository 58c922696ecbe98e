// Serves the Connect protocol's plainest form (binary, HTTP/2, no compression, no deadline) straight
// on node:http2. The bytes on the wire, the routes, the token and the limits are the general path's.
import { constants, type IncomingHttpHeaders, type ServerHttp2Stream } from "node:http2";
import type { DescMethod, MessageInitShape } from "@bufbuild/protobuf";
import { decodeMessage, encodeMessage } from "@guestwire/protocol";
import { Call } from "../engine/call.ts";
import type { Engine } from "../engine/engine.ts";
import type { Reader } from "../engine/reader.ts";
import { Fault, messageOf } from "../fault.ts";
import { proveByPing } from "./arrivals.ts";
import { EnvelopeReader, endEnvelope, messageEnvelope } from "./envelopes.ts";
import { toWireError } from "./errors.ts";
import { EventSender, type EventWire, SMALL_FRAME_BYTES } from "./event-sender.ts";
import { Meter } from "./meter.ts";
import { binaryPieces, PiecedAnswer } from "./pieced-answer.ts";
import type { Route } from "./route.ts";
import type { Turns } from "./turns.ts";
import { UnaryBody } from "./unary-body.ts";

const UNARY_TYPE = "application/proto";
const STREAM_TYPE = "application/connect+proto";
/** How long a caller may keep its side open after the answer has left. */
const LINGER_MS = 5000;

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

/** With a `refusal`, that is the answer and the request is not read. */
export function serveFast(
  engine: Engine,
  route: Route,
  stream: ServerHttp2Stream,
  headers: IncomingHttpHeaders,
  refusal: Fault | undefined,
  turns: Turns,
): void {
  const call = new Call();
  stream.on("close", () => call.close());
  // A reset stream closes only once its buffered request has been read. Not at once: Node emits this before it has
  // told nghttp2, which would then ask the destroyed stream for its data, and make empty frames without end.
  stream.on("aborted", () => process.nextTick(() => stream.destroy()));
  const exchange = { stream, call, meter: new Meter(engine, call, stream.session ?? stream), refusal };
  if (route.kind === "unary") serveUnary(route, exchange, Number(headers["content-length"] ?? 0));
  else if (route.kind === "stream") serveStream(route, exchange);
  else serveEvents(route, exchange, engine, turns);
}

interface Exchange {
  stream: ServerHttp2Stream;
  call: Call;
  meter: Meter;
  refusal: Fault | undefined;
}

function serveUnary(
  route: Route & { kind: "unary" },
  { stream, call, meter, refusal }: Exchange,
  announcedBytes: number,
): void {
  const { method } = route;
  const request = new UnaryBody(route.borrows === true);
  const answer = (status: number, type: string, body: Uint8Array): void => {
    if (stream.closed || stream.destroyed || stream.headersSent) return;
    meter.hold(body.length);
    stream.respond({ ":status": status, "content-type": type }, { sendDate: false } as object);
    end(stream, call, body);
  };
  const fail = (error: unknown): void => {
    const { httpStatus, json } = toWireError(error);
    request.drop();
    stream.pause();
    meter.complete();
    answer(httpStatus, "application/json", Buffer.from(JSON.stringify(json)));
  };
  const handle = async (): Promise<void> => {
    meter.complete(true);
    const response = await request.lend((body) => route.handle(decode(method, body), call));
    if (stream.closed || stream.destroyed || stream.headersSent) return;
    const { message, fields } = response instanceof PiecedAnswer ? response : { message: response, fields: {} };
    const head = encodeMessage(method.output, message as MessageInitShape<typeof method.output>);
    meter.hold(head.length);
    stream.respond({ ":status": 200, "content-type": UNARY_TYPE }, { sendDate: false } as object);
    stream.cork();
    for (const piece of binaryPieces(method.output, head, fields).pieces) stream.write(piece);
    endWithProof(stream, call, new Uint8Array(0));
    stream.uncork();
  };
  try {
    if (refusal) throw refusal;
    meter.expect(announcedBytes);
  } catch (error) {
    fail(error);
    return;
  }
  meter.onStall = fail;
  stream.on("data", (chunk: Buffer) => {
    try {
      meter.received(chunk.length);
      request.push(chunk);
    } catch (error) {
      fail(error);
    }
  });
  // A reset ends the request too, and half a request must not run.
  stream.on("end", () => stream.aborted || stream.headersSent || handle().catch(fail));
}

function serveEvents(
  route: Route & { kind: "events" },
  { stream, call, meter, refusal }: Exchange,
  engine: Engine,
  turns: Turns,
): void {
  const events = route.open(call);
  let reader: Reader | undefined;
  let opened = false;
  let failed = false;
  const finish = (last: Buffer | undefined, error: unknown): void => {
    if (!stream.writable) return;
    const trailer = endEnvelope(error === undefined ? {} : { error: toWireError(events.explain(error)).json });
    (error === undefined ? endWithProof : end)(stream, call, last ? Buffer.concat([last, trailer]) : trailer);
  };
  const fail = (error: unknown): void => {
    failed = true;
    stream.pause();
    meter.complete();
    if (reader) reader.fail(error);
    else finish(undefined, error);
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
    new EventSender(reader, { write, finish }, engine.budget);
  };
  const envelopes = new EnvelopeReader({
    expect: (bytes) => meter.expect(bytes),
    received: (bytes) => meter.received(bytes),
    message: (bytes) => {
      meter.complete();
      opened = true;
      events.receive(decode(route.method, bytes))?.then(send, fail);
    },
    // A start keeps parts of its message. Input is written or copied at once.
    borrows: () => opened,
  });

  stream.respond({ ":status": 200, "content-type": STREAM_TYPE }, { sendDate: false } as object);
  if (refusal) {
    end(stream, call, endEnvelope({ error: toWireError(refusal).json }));
    return;
  }
  meter.onStall = fail;
  stream.on("data", (chunk: Buffer) => {
    try {
      if (!failed) envelopes.push(chunk);
    } catch (error) {
      fail(error);
    }
  });
  stream.on("end", () => {
    if (!stream.aborted && !(opened && envelopes.betweenMessages))
      fail(new Fault("PROTOCOL_ERROR", "the request ended before a whole message"));
  });
}

function serveStream(route: Route & { kind: "stream" }, { stream, call, meter, refusal }: Exchange): void {
  let opened = false;
  let waits = 0;
  const finish = (error?: unknown): void => {
    if (!stream.writable || call.closed) return;
    if (error !== undefined) stream.pause();
    meter.complete();
    end(stream, call, endEnvelope(error === undefined ? {} : { error: toWireError(error).json }));
  };
  stream.respond({ ":status": 200, "content-type": STREAM_TYPE }, { sendDate: false } as object);
  if (refusal) {
    finish(refusal);
    return;
  }
  const served = route.open(
    call,
    (message) =>
      new Promise((resolve, reject) => {
        const gone = (): void => reject(new Fault("ABORTED", "the caller left"));
        if (!stream.writable) return gone();
        const [head, data] = messageEnvelope(route.method.output, message);
        stream.cork();
        stream.write(head, (error) => (error ? gone() : data || resolve()));
        if (data) stream.write(data, (error) => (error ? gone() : resolve()));
        stream.uncork();
      }),
  );
  served.done.then(() => finish(), finish);
  meter.onStall = finish;
  const envelopes = new EnvelopeReader({
    expect: (bytes) => meter.expect(bytes),
    received: (bytes) => meter.received(bytes),
    message: (bytes) => {
      meter.complete();
      opened = true;
      const wait = served.receive(decode(route.method, bytes));
      if (!wait) return;
      waits++;
      stream.pause();
      wait.then(() => --waits === 0 && stream.resume(), finish);
    },
  });
  stream.on("data", (chunk: Buffer) => {
    try {
      if (stream.writable) envelopes.push(chunk);
    } catch (error) {
      finish(error);
    }
  });
  stream.on("end", () => {
    if (!stream.aborted && !(opened && envelopes.betweenMessages))
      finish(new Fault("PROTOCOL_ERROR", "the request ended before a whole message"));
  });
}

function decode(method: DescMethod, bytes: Uint8Array): unknown {
  try {
    return decodeMessage(method.input, bytes);
  } catch (error) {
    throw new Fault("PROTOCOL_ERROR", `the request is not a ${method.input.typeName}: ${messageOf(error)}`);
  }
}

function end(stream: ServerHttp2Stream, call: Call, bytes: Uint8Array): void {
  stream.end(bytes);
  if (!stream.readableEnded) closeAfterAnswer(stream, call);
}

function endWithProof(stream: ServerHttp2Stream, call: Call, bytes: Uint8Array): void {
  const { onArrived } = call;
  if (!onArrived) return end(stream, call, bytes);
  stream.write(bytes, () => {
    if (!stream.writable) return;
    proveByPing(stream, onArrived);
    stream.end();
    if (!stream.readableEnded) closeAfterAnswer(stream, call);
  });
}

/** Tells a caller that is still sending to stop. What it sends until then is dropped. */
export function closeAfterAnswer(stream: ServerHttp2Stream, call: Call): void {
  stream.once("finish", () => {
    const unread = stream.isPaused() || stream.readableFlowing === null;
    const timer = setTimeout(
      () => {
        stream.removeAllListeners("data");
        stream.close(constants.NGHTTP2_NO_ERROR);
        stream.resume();
      },
      unread ? 0 : LINGER_MS,
    ).unref();
    call.onClose(() => clearTimeout(timer));
  });
}
