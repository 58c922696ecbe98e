// Serves HTTP calls through the Connect library, which negotiates the protocol and encodes messages, errors and
// trailers.
//
// Connect must not see large data, because it would hold several copies that the budget does not count. So it is given
// an empty request, while the real request is read through the meter. Likewise it is given each reply without its large
// fields, and those are appended to the bytes that it produces.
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

/** The operations that differ between HTTP/2 and HTTP/1.1. */
export interface HttpVersion {
  /** Set for a connection that carries several calls at once. */
  scheduler?: WriteScheduler;
  /** Called when the rest of the request is not needed. */
  dropRequest(): void;
  /** Called when all of a successful answer has been written. */
  onWritten(): void;
}

/**
 * The context key of a function that starts reading the request and returns the replies. Connect calls it once it has
 * accepted the headers.
 */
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
    // Connect sends every error that it can as an answer. An error that reaches this point means that the connection
    // has failed.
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

    // Connect's writer sends the headers at the first chunk, and the trailers after the last. It is given only one
    // empty chunk. The real body is written here, so that the meter learns when each part has been sent.
    async function* body(): AsyncIterable<Uint8Array> {
      let first = true;
      // If reading never began, Connect has refused the call because of its headers.
      if (!begun) meter.awaitReading();
      for await (const chunk of answer.body ?? []) {
        const pieces = replies.complete(chunk);
        if (first && isUnary) version.dropRequest();
        // The length lets a caller tell a truncated answer from a complete one.
        if (first && !form.enveloped) answer.header?.set("content-length", String(pieces.length));
        if (first) yield new Uint8Array(0);
        first = false;
        if (!(await writePieces(response, pieces, meter, version.scheduler))) throw new Error("the caller left");
      }
      version.dropRequest();
      if (replies.succeeded()) version.onWritten();
    }
    await universalResponseToNodeResponse({ ...answer, body: body() }, response);
  }
}
