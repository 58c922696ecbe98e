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
import type { Duplex } from "node:stream";
import { buffer } from "node:stream/consumers";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { ConnectError } from "@connectrpc/connect";
import { encodeEnvelope, transformSplitEnvelope } from "@connectrpc/connect/protocol";
import { codeFromString, codeToHttpStatus, errorToJsonBytes } from "@connectrpc/connect/protocol-connect";
import { setTrailerStatus } from "@connectrpc/connect/protocol-grpc";
import { ErrorDetailSchema } from "@guestwire/protocol";
import { parseTarget, SessionManager } from "@guestwire/transport";
import { listenFor } from "../relay/listen.ts";

const MAX_MESSAGE_BYTES = 16 << 20;
const END_STREAM_FLAG = 2;
const ENVELOPE_BYTES = 5;

export interface ProxiedCall {
  /** Such as "Exec". */
  method: string;
  /** The first message of the request. Await it before the call is passed on. */
  firstMessage(): Promise<Uint8Array>;
  /** Passes the call on, and its reply back. Resolves when the reply has ended. */
  forward(): Promise<void>;
  /** As `forward`, with each message of a successful reply replaced by those that `change` makes of it. */
  forwardChanged(change: (message: Uint8Array) => Uint8Array[]): Promise<void>;
  /** Passes the request on, even if its caller has left by now. Resolves at the reply's first byte, and drops it all. */
  forwardAndDropReply(): Promise<void>;
  /** Passes a streaming call on, and ends it with success after the first message that holds `text`. */
  forwardUntil(text: string): Promise<void>;
  /** Answers with this body, under the request's content type. */
  answer(body: Uint8Array): void;
  /** Answers a unary call with an error. `status` is an RPC status, such as "not_found". */
  refuse(status: string, detail: MessageInitShape<typeof ErrorDetailSchema>): void;
}

/** For the faults that only something that speaks HTTP/2 can make. */
export interface CallProxy {
  target: string;
  /** Decides what becomes of each call. Default: `forward`. */
  onCall(call: ProxiedCall): unknown;
  goAway(): void;
  /** Closes the client's connections. */
  cut(): void;
  close(): Promise<void>;
}

export async function startCallProxy(upstream: string): Promise<CallProxy> {
  const backend = new SessionManager(parseTarget(upstream), { silenceMs: 2 ** 30 });
  const sockets = new Set<Duplex>();
  const sessions = new Set<ServerHttp2Session>();
  const server = createServer({ maxSessionMemory: 1024 })
    .on("session", (session) => sessions.add(session.once("close", () => sessions.delete(session))))
    .on("stream", (stream, headers) => {
      const handle = async (): Promise<unknown> => proxy.onCall(proxiedCall(backend, stream, headers));
      handle().catch(() => stream.close(constants.NGHTTP2_CANCEL));
    });
  const listener = await listenFor(upstream, (socket) => {
    sockets.add(socket.once("close", () => sockets.delete(socket)));
    server.emit("connection", socket);
  });
  const proxy: CallProxy = {
    target: listener.target,
    onCall: (call) => call.forward(),
    goAway() {
      for (const session of sessions) session.close();
    },
    cut() {
      for (const socket of sockets) socket.destroy();
    },
    async close() {
      proxy.cut();
      await Promise.all([listener.close(), backend.close()]);
    },
  };
  return proxy;
}

function proxiedCall(backend: SessionManager, client: ServerHttp2Stream, headers: IncomingHttpHeaders): ProxiedCall {
  const path = String(headers[":path"]);
  const contentType = String(headers["content-type"]);
  const enveloped = /^application\/(grpc|connect\+)/.test(contentType);
  const request = client.on("error", () => {});
  // The request is taken at once, so that it outlives a caller that gives up.
  const early: Buffer[] = [];
  const keep = (chunk: Buffer): void => void early.push(chunk);
  request.on("data", keep);

  const send = async (): Promise<[ClientHttp2Stream, OutgoingHttpHeaders]> => {
    const plain = Object.entries(headers).filter(([name]) => !/^:|accept-encoding$/.test(name));
    const call = await backend.request(String(headers[":method"]), path, Object.fromEntries(plain));
    call.on("error", () => {});
    request.off("data", keep);
    for (const chunk of early) call.write(chunk);
    if (request.readableEnded || request.destroyed) call.end();
    else request.pipe(call);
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
    answer(body) {
      respond({ ":status": 200, "content-type": contentType }, () => ({}));
      client.end(body);
    },
    refuse(status, detail) {
      const details = [{ desc: ErrorDetailSchema, value: detail }];
      const error = new ConnectError("refused by the proxy", codeFromString(status), undefined, details);
      if (contentType.startsWith("application/grpc")) {
        const trailers = Object.fromEntries(setTrailerStatus(new Headers(), error));
        client.respond({ ":status": 200, "content-type": contentType, ...trailers }, { endStream: true });
        return;
      }
      client.respond({ ":status": codeToHttpStatus(error.code), "content-type": "application/json" });
      client.end(errorToJsonBytes(error, {}));
    },
  };
}
