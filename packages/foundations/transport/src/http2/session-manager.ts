import type { ClientHttp2Stream, ClientSessionRequestOptions, OutgoingHttpHeaders } from "node:http2";
import { type Connection, DialError } from "../connection.ts";
import { Dialer } from "../dialer.ts";
import type { Http2Session } from "./session.ts";

/**
 * Bare HTTP/2 to a target, for passing requests on. It also fits connect-node:
 * `createConnectTransport({ httpVersion: "2", baseUrl: sessions.baseUrl, sessionManager: sessions })`.
 */
export class SessionManager extends Dialer<Http2Session> {
  /** Runs once a new connection is established, before any request is sent on it. If it rejects, the dial fails. */
  beforeUse: (() => Promise<unknown>) | undefined;
  readonly #sessionOf = new WeakMap<ClientHttp2Stream, Http2Session>();

  /** Opens a call. If this rejects, nothing was sent. `signal` gives up the wait for a connection. */
  async request(
    method: string,
    path: string,
    headers: OutgoingHttpHeaders,
    options: ClientSessionRequestOptions = {},
  ): Promise<ClientHttp2Stream> {
    const session = this.session ?? (await this.connect(options.signal));
    const stream = session.request(method, path, headers);
    this.#sessionOf.set(stream, session);
    return stream;
  }

  notifyResponseByteRead(stream: ClientHttp2Stream): void {
    this.#sessionOf.get(stream)?.heard();
  }

  /**
   * Cancels a call. Unlike `stream.close`, this paces the resets, so that no number of them makes the server drop the
   * connection.
   */
  cancel(stream: ClientHttp2Stream): void {
    this.#sessionOf.get(stream)?.cancel(stream);
  }

  /** Why the connection under this call ended, if it has. */
  failureOf(stream: ClientHttp2Stream): Error | undefined {
    return this.#sessionOf.get(stream)?.failure;
  }

  protected async greet(connection: Connection): Promise<Http2Session> {
    const { Http2Session } = await import("./session.ts");
    if (connection.destroyed) throw connection.errored ?? new Error("it hung up");
    const session = new Http2Session(connection, { authority: this.authority, silenceMs: this.silenceMs });
    await session.ready;
    await this.beforeUse?.().catch((cause: Error) => {
      throw new DialError(cause.message, { cause });
    });
    return session;
  }
}
