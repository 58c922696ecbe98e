import type { ClientHttp2Stream } from "node:http2";
import type { Transport } from "@connectrpc/connect";
import type { UniversalClientFn } from "@connectrpc/connect/protocol";
import { createTransport } from "@connectrpc/connect/protocol-connect";
import { createNodeHttpClient } from "@connectrpc/connect-node";
import { lostCall } from "../calls/failures.ts";
import { type Guard, guardedTransport } from "../calls/guarded-transport.ts";
import type { Connection } from "../connection.ts";
import { type Http2Options, Http2Session } from "./session.ts";

const FINISH_WAIT_MS = 5000;
/** Connect's own size limits are turned off, because the guard enforces the limits. */
const NO_LIMIT = 2 ** 32 - 1;

/** Connect's own client over one HTTP/2 connection. */
export class ConnectSession extends Http2Session {
  readonly transport: Transport;
  readonly #authority: string;

  constructor(connection: Connection, options: Http2Options & { baseUrl: string }) {
    super(connection, options);
    this.#authority = options.authority;
    // This does what connect-node's createConnectTransport does, except that the guard wraps the HTTP client.
    this.transport = guardedTransport((guard) =>
      createTransport({
        httpClient: this.#httpClient(guard),
        baseUrl: options.baseUrl,
        useBinaryFormat: true,
        binaryOptions: { readUnknownFields: false },
        interceptors: [],
        acceptCompression: [],
        sendCompression: null,
        compressMinBytes: NO_LIMIT,
        readMaxBytes: NO_LIMIT,
        writeMaxBytes: NO_LIMIT,
      }),
    );
  }

  #httpClient(guard: Guard): UniversalClientFn {
    return (request) => {
      const send = createNodeHttpClient({
        httpVersion: "2",
        sessionProvider: () => ({
          authority: this.#authority,
          notifyResponseByteRead: () => this.heard(),
          request: async (method, path, headers) => {
            request.signal?.throwIfAborted();
            return this.#follow(this.request(method, path, headers), guard, request.signal as AbortSignal);
          },
        }),
      });
      // A reset with NO_ERROR looks like the normal end of an answer. Only the content length reveals that bytes are
      // missing.
      return guard.check(
        send(request).then((response) => ({ ...response, bodyBytes: Number(response.header.get("content-length")) })),
      );
    };
  }

  /**
   * Watches a stream for a lost connection, and takes over closing it. `over` fires when the call has ended in any way.
   */
  #follow(stream: ClientHttp2Stream, guard: Guard, over: AbortSignal): ClientHttp2Stream {
    guard.watch.sent = true;
    let settled = false;
    const cut = (): void => {
      if (settled || over.aborted) return;
      settled = true;
      const error = lostCall(this.failure ?? stream.errored ?? "the connection was closed");
      stream.emit("error", error);
      guard.watch.onLost?.(error);
    };
    // Node also emits "end" for a stream that was cut off, and a truncated protobuf message may still parse.
    stream.once("end", () => {
      settled ||= !stream.rstCode && !stream.destroyed;
      cut();
    });
    stream.once("error", cut).once("close", cut);
    // connect-node would reset the stream as soon as the call ends, but a server limits the rate of resets.
    const { close } = stream;
    stream.close = () => {};
    over.addEventListener("abort", () => {
      stream.close = close;
      if (guard.answered) this.#finish(stream);
      else this.cancel(stream);
    });
    return stream;
  }

  /** Drains and ends a stream that has been answered, and cancels it if it does not close in time. */
  #finish(stream: ClientHttp2Stream): void {
    if (stream.destroyed) return;
    stream.removeAllListeners("readable").resume().end();
    const timer = setTimeout(() => this.cancel(stream), FINISH_WAIT_MS).unref();
    stream.once("close", () => clearTimeout(timer));
  }
}
