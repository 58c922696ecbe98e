// Connect serves every HTTP protocol: it agrees on the protocol, and writes messages, errors and trailers.
//
// It is kept away from large data, of which it would hold several uncounted copies. It is given an empty request, while
// the real one goes through the meter. It is given each reply without its large fields, which are added to what it writes.
import type { IncomingMessage, ServerResponse } from "node:http";
import type { Http2ServerRequest, Http2ServerResponse } from "node:http2";
import type { DescMethod } from "@bufbuild/protobuf";
import { createConnectRouter, createContextKey, createContextValues, type HandlerContext } from "@connectrpc/connect";
import { createAsyncIterable, type UniversalHandler } from "@connectrpc/connect/protocol";
import {
  compressionBrotli,
  compressionGzip,
  universalRequestFromNodeRequest,
  universalResponseToNodeResponse,
} from "@connectrpc/connect-node";
import type { WriteScheduler } from "@guestwire/transport/node-workarounds";
import type { Budget } from "../../memory/budget.ts";
import type { Route } from "../route.ts";
import type { ServedCall } from "../served-call.ts";
import { Replies } from "./replies.ts";
import { emptyRequest, takeRequestHeaders } from "./request-headers.ts";
import { writePieces } from "./write-pieces.ts";

type NodeRequest = IncomingMessage | Http2ServerRequest;
type NodeResponse = ServerResponse | Http2ServerResponse;

/** What HTTP/2 and HTTP/1.1 do in different ways. */
export interface HttpVersion {
  /** For a connection that carries several calls at once. */
  turns?: WriteScheduler;
  /** The rest of the request is not wanted. */
  dropRequest(): void;
  /** All of a successful answer has been written. */
  onWritten(): void;
}

/** Begins to read the request, and gives the replies. Connect calls it once it has accepted the headers. */
const BEGIN = createContextKey<(() => Replies) | undefined>(undefined);

export class ConnectServer {
  readonly #handlers: Map<DescMethod, UniversalHandler>;

  constructor(
    routes: readonly Route[],
    private readonly budget: Budget,
  ) {
    const router = createConnectRouter({
      // Some clients compress their requests. Compressing answers would cost a local link most of its speed.
      acceptCompression: [compressionGzip, compressionBrotli],
      compressMinBytes: Infinity,
    });
    for (const { method } of routes) {
      const implementation = (_empty: unknown, { values }: HandlerContext): unknown => {
        const replies = (values.get(BEGIN) as () => Replies)();
        return method.methodKind === "unary" ? replies.one() : replies.all();
      };
      router.rpc(method, implementation as never);
    }
    this.#handlers = new Map(router.handlers.map((handler) => [handler.method, handler]));
  }

  serve(served: ServedCall, request: NodeRequest, response: NodeResponse, version: HttpVersion): void {
    const handler = served.route && this.#handlers.get(served.route.method);
    if (!handler) {
      response.writeHead(404);
      response.end();
      return;
    }
    // Connect has answered every error that can be answered. This one is the connection's.
    this.#serve(handler, served, request, response, version).catch(() => served.meter.hangUp());
  }

  async #serve(
    handler: UniversalHandler,
    served: ServedCall,
    request: NodeRequest,
    response: NodeResponse,
    version: HttpVersion,
  ): Promise<void> {
    const { meter } = served;
    const values = createContextValues();
    const universal = universalRequestFromNodeRequest(request, response, undefined, values);
    const { form, isJson, timeoutMs } = takeRequestHeaders(universal.header);
    const replies = new Replies(served, this.budget, { isJson, enveloped: form.enveloped });
    let begun = false;
    values.set(BEGIN, () => {
      begun = true;
      if (timeoutMs !== undefined) served.setDeadline(timeoutMs);
      const reader = served.read(request, form);
      if (reader) request.on("data", (chunk: Buffer) => reader.push(chunk));
      if (reader) request.on("end", () => request.aborted || reader.end());
      return replies;
    });
    const answer = await handler({ ...universal, body: createAsyncIterable([emptyRequest(form.enveloped, isJson)]) });
    const isUnary = handler.method.methodKind === "unary";

    // Connect's writer sends the headers at the first chunk, and the trailers after the last. The bytes between them are
    // written here, where it is known when they have left.
    async function* body(): AsyncIterable<Uint8Array> {
      let first = true;
      // Connect has refused the call by its headers.
      if (!begun) meter.awaitReading();
      for await (const chunk of answer.body ?? []) {
        const pieces = replies.complete(chunk);
        if (first && isUnary) version.dropRequest();
        // With the length, a caller can tell an answer that was cut off from a whole one.
        if (first && !form.enveloped) answer.header?.set("content-length", String(pieces.length));
        if (first) yield new Uint8Array(0);
        first = false;
        if (!(await writePieces(response, pieces, meter, version.turns))) throw new Error("the caller left");
      }
      version.dropRequest();
      if (replies.succeeded()) version.onWritten();
    }
    await universalResponseToNodeResponse({ ...answer, body: body() }, response);
  }
}
