// The call proxy's side for HTTP/2. It handles Connect and gRPC calls.
import { once } from "node:events";
import {
  type ClientHttp2Stream,
  constants,
  createServer,
  type IncomingHttpHeaders,
  type OutgoingHttpHeaders,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from "node:http2";
import { PassThrough, Readable, type Writable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { ConnectError } from "@connectrpc/connect";
import { encodeEnvelope, transformSplitEnvelope } from "@connectrpc/connect/protocol";
import {
  codeFromString,
  codeToHttpStatus,
  endStreamToJson,
  errorToJsonBytes,
} from "@connectrpc/connect/protocol-connect";
import { setTrailerStatus } from "@connectrpc/connect/protocol-grpc";
import { ErrorDetailSchema, InfoResponseSchema } from "@guestwire/protocol";
import { parseTarget, SessionManager } from "@guestwire/transport";
import type { ProxiedCall, ServedCall, WireProxy } from "./call.ts";

const MAX_MESSAGE_BYTES = 16 << 20;
const END_STREAM_FLAG = 2;
const ENVELOPE_BYTES = 5;
/** The content types in which each message has a flags byte and a length before it. */
const ENVELOPED = /^application\/(grpc|connect\+)/;

export interface Http2Proxy extends WireProxy {
  goAway(): void;
}

/** With `hideFrames`, the proxy removes "wire.frames" from Info's answer, because it then serves only HTTP/2. */
export function proxyHttp2(upstream: string, onCall: (call: ProxiedCall) => unknown, hideFrames: boolean): Http2Proxy {
  const backend = new SessionManager(parseTarget(upstream), { silenceMs: 2 ** 30 });
  const sessions = new Set<ServerHttp2Session>();
  const server = createServer({ maxSessionMemory: 1024 })
    .on("session", (session) => sessions.add(session.once("close", () => sessions.delete(session))))
    .on("stream", (stream, headers) => {
      const call = proxiedCall(backend, stream, headers);
      const edited = hideFrames && call.method === "Info" && !headers["content-type"]?.includes("json");
      const handle = async (): Promise<unknown> => onCall(edited ? withoutFrames(call) : call);
      handle().catch(() => stream.close(constants.NGHTTP2_CANCEL));
    });
  return {
    accept: (socket) => void server.emit("connection", socket),
    goAway() {
      for (const session of sessions) session.close();
    },
    close: () => backend.close(),
  };
}

function withoutFrames(call: ProxiedCall): ProxiedCall {
  const forwardChanged: ProxiedCall["forwardChanged"] = (change) =>
    call.forwardChanged((message) => {
      const info = fromBinary(InfoResponseSchema, message);
      info.capabilities = info.capabilities.filter((name) => name !== "wire.frames");
      return change(toBinary(InfoResponseSchema, info));
    });
  return { ...call, forwardChanged, forward: () => forwardChanged((message) => [message]) };
}

function proxiedCall(backend: SessionManager, client: ServerHttp2Stream, headers: IncomingHttpHeaders): ProxiedCall {
  const path = String(headers[":path"]);
  const contentType = String(headers["content-type"]);
  const enveloped = ENVELOPED.test(contentType);
  const request = client.on("error", () => {});
  // Buffer the request at once, so that it can be forwarded even after the client has given up.
  const early: Buffer[] = [];
  const keep = (chunk: Buffer): void => void early.push(chunk);
  request.on("data", keep);

  /** Gives `sink` the request from its first byte, and the rest as that arrives. */
  const pipeRequest = <Sink extends Writable>(sink: Sink): Sink => {
    request.off("data", keep);
    for (const chunk of early) sink.write(chunk);
    if (request.readableEnded || request.destroyed) sink.end();
    else request.pipe(sink);
    return sink;
  };
  const send = async (): Promise<[ClientHttp2Stream, OutgoingHttpHeaders]> => {
    const plain = Object.entries(headers).filter(([name]) => !/^:|accept-encoding$/.test(name));
    const call = await backend.request(String(headers[":method"]), path, Object.fromEntries(plain));
    call.on("error", () => {});
    pipeRequest(call);
    const failed = once(call, "close").then(() => Promise.reject(new Error("the backend did not answer")));
    const [response] = await Promise.race([once(call, "response"), failed]);
    return [call, response];
  };
  const respond = (response: OutgoingHttpHeaders, trailers: () => OutgoingHttpHeaders): void => {
    const trailersOnly = "grpc-status" in response;
    client.respond(response, { endStream: trailersOnly, waitForTrailers: !trailersOnly });
    client.once("wantTrailers", () => client.sendTrailers(trailers()));
  };
  const follow = (call: ClientHttp2Stream): void => {
    if (client.destroyed) backend.cancel(call);
    client.once("close", () => backend.cancel(call));
  };

  return {
    method: path.slice(path.lastIndexOf("/") + 1),
    async firstMessage() {
      if (!enveloped) {
        if (!request.readableEnded) await once(request, "end");
        return Buffer.concat(early);
      }
      for (; ; await once(request, "data")) {
        const bytes = Buffer.concat(early);
        const end = bytes.length < ENVELOPE_BYTES ? Number.NaN : ENVELOPE_BYTES + bytes.readUInt32BE(1);
        if (end <= bytes.length) return bytes.subarray(ENVELOPE_BYTES, end);
      }
    },
    async forward() {
      const [call, response] = await send();
      follow(call);
      let trailers: OutgoingHttpHeaders = {};
      call.once("trailers", (received) => {
        trailers = received;
      });
      respond(response, () => trailers);
      call.pipe(client);
      await once(call, "close");
      if (!call.readableEnded) client.close(constants.NGHTTP2_CANCEL);
    },
    async forwardChanged(change) {
      const [call, { "content-length": _, ...response }] = await send();
      follow(call);
      let trailers: OutgoingHttpHeaders = {};
      call.once("trailers", (received) => {
        trailers = received;
      });
      respond(response, () => trailers);
      if (!enveloped) {
        const body = await buffer(call);
        client.end(response[":status"] === 200 ? Buffer.concat(change(body)) : body);
        return;
      }
      for await (const { flags, data } of transformSplitEnvelope(MAX_MESSAGE_BYTES)(call)) {
        for (const message of flags === 0 ? change(data) : [data]) client.write(encodeEnvelope(flags, message));
      }
      client.end();
    },
    async forwardAndDropReply() {
      const [call] = await send();
      follow(call.resume());
    },
    async forwardUntil(text) {
      const [call, response] = await send();
      const grpc = contentType.startsWith("application/grpc");
      respond(response, () => (grpc ? { "grpc-status": "0" } : {}));
      for await (const { flags, data } of transformSplitEnvelope(MAX_MESSAGE_BYTES)(call)) {
        client.write(encodeEnvelope(flags, data));
        if (Buffer.from(data).includes(text)) break;
      }
      backend.cancel(call);
      client.end(grpc ? undefined : encodeEnvelope(END_STREAM_FLAG, Buffer.from("{}")));
    },
    reset: () => client.close(constants.NGHTTP2_CANCEL),
    answer(body) {
      respond({ ":status": 200, "content-type": contentType }, () => ({}));
      client.end(body);
    },
    refuse: (status, detail) => serve(client, contentType, []).end(status, detail),
    serve: () => serve(client, contentType, pipeRequest(new PassThrough())),
  };
}

/** Plays a backend's side of a call, in Connect's protocol or in gRPC. `body` is the request. */
function serve(client: ServerHttp2Stream, contentType: string, body: AsyncIterable<Buffer> | Buffer[]): ServedCall {
  const grpc = contentType.startsWith("application/grpc");
  const enveloped = ENVELOPED.test(contentType);
  const head = { ":status": 200, "content-type": contentType };
  const write = (bytes: Uint8Array): Promise<void> => {
    if (client.destroyed) return Promise.resolve();
    if (!client.headersSent) client.respond(head, { waitForTrailers: grpc });
    return new Promise((resolve) => client.write(bytes, () => resolve()));
  };
  const wrapped = (message: Uint8Array): Uint8Array => (enveloped ? encodeEnvelope(0, message) : message);
  async function* requests(): AsyncIterable<Uint8Array> {
    const chunks = Readable.from(body);
    if (!enveloped) yield await buffer(chunks);
    else for await (const { data } of transformSplitEnvelope(MAX_MESSAGE_BYTES)(chunks)) yield data;
  }
  return {
    requests: requests(),
    send: (message) => write(wrapped(message)),
    async sendHalf(message) {
      await write(wrapped(message).subarray(0, -Math.ceil(message.length / 2)));
      await new Promise((resolve) => client.session?.ping(resolve));
    },
    end(status, detail) {
      if (client.destroyed) return;
      const details = detail ? [{ desc: ErrorDetailSchema, value: detail }] : [];
      const error = status ? new ConnectError("refused by the proxy", codeFromString(status), {}, details) : undefined;
      if (grpc) {
        const trailers = Object.fromEntries(setTrailerStatus(new Headers(), error));
        if (client.headersSent) client.once("wantTrailers", () => client.sendTrailers(trailers)).end();
        else client.respond({ ...head, ...trailers }, { endStream: true });
      } else if (enveloped) {
        const ending = JSON.stringify(endStreamToJson(new Headers(), error, {}));
        void write(encodeEnvelope(END_STREAM_FLAG, Buffer.from(ending)));
        client.end();
      } else if (error) {
        client.respond({ ":status": codeToHttpStatus(error.code), "content-type": "application/json" });
        client.end(errorToJsonBytes(error, {}));
      } else client.end();
    },
  };
}
