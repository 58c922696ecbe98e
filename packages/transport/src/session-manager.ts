import type { ClientHttp2Stream, ClientSessionRequestOptions, OutgoingHttpHeaders } from "node:http2";
import { DEFAULT_LIMITS } from "@guestwire/protocol";
import { DialError } from "./connection.ts";
import { type DialOptions, dial } from "./dial.ts";
import { Session } from "./session.ts";
import type { Target } from "./target.ts";

export interface SessionOptions extends Pick<DialOptions, "ca"> {
  /** How long a dial, or a connection with open calls, may be silent before it counts as dead. Default 45 s. */
  silenceMs?: number;
}

/**
 * Keeps one HTTP/2 connection to a target, and dials again when a call finds it gone. It fits connect-node:
 * `createConnectTransport({ httpVersion: "2", baseUrl: sessions.baseUrl, sessionManager: sessions })`.
 */
export class SessionManager {
  readonly authority: string;
  /** `authority`, and the path prefix of an `http:` target. */
  readonly baseUrl: string;
  /** Turn it off where a second dial would reach a second agent, as it does for a private one. */
  redial: boolean;
  readonly #target: Target;
  readonly #options: SessionOptions;
  readonly #sessions = new Set<Session>();
  readonly #sessionOf = new WeakMap<ClientHttp2Stream, Session>();
  #current: Session | undefined;
  #dialing: { session: Promise<Session>; abort: AbortController; waiters: number } | undefined;
  #closed = false;

  constructor(target: Target, options: SessionOptions = {}) {
    this.#target = target;
    this.#options = options;
    this.authority = target.kind === "http" ? target.origin : "http://guestwire";
    this.baseUrl = this.authority + (target.kind === "http" ? target.prefix : "");
    this.redial = target.kind !== "local";
  }

  /** Opens a call. If this rejects, nothing was sent. `signal` gives up the wait for a connection. */
  async request(
    method: string,
    path: string,
    headers: OutgoingHttpHeaders,
    options: ClientSessionRequestOptions = {},
  ): Promise<ClientHttp2Stream> {
    if (this.redial && this.#current?.owesResets) this.#current.retire();
    const session = this.#current?.usable ? this.#current : await this.#connect(options.signal);
    if (!session.usable) throw session.failure ?? new DialError("the connection was closed");
    try {
      const stream = session.request({ ...headers, ":method": method, ":path": path });
      this.#sessionOf.set(stream, session);
      return stream;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ERR_HTTP2_OUT_OF_STREAMS") session.retire();
      throw error;
    }
  }

  notifyResponseByteRead(stream: ClientHttp2Stream): void {
    this.#sessionOf.get(stream)?.heard();
  }

  /** Ends a call. Unlike `stream.close`, any number of these leave the connection's other calls unharmed. */
  cancel(stream: ClientHttp2Stream): void {
    this.#sessionOf.get(stream)?.cancel(stream);
  }

  /** Why the connection under this call ended, if it has. */
  failureOf(stream: ClientHttp2Stream): Error | undefined {
    return this.#sessionOf.get(stream)?.failure;
  }

  /** Ends every call, and resolves once any program that was run for the target has ended. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#dialing?.abort.abort(new DialError("the client was closed", { permanent: true }));
    await Promise.all([...this.#sessions].map((session) => session.close()));
  }

  // Callers share one dial, which ends when the last of them gives up.
  #connect(signal: AbortSignal | undefined): Promise<Session> {
    signal?.throwIfAborted();
    if (this.#closed) throw new DialError("the client was closed", { permanent: true });
    if (this.#current && !this.redial) {
      const cause = this.#current.failure;
      throw new DialError(`its private agent is gone (${cause?.message ?? "it is closing"})`, {
        permanent: true,
        cause,
      });
    }
    if (!this.#dialing || this.#dialing.abort.signal.aborted) {
      const abort = new AbortController();
      this.#dialing = { session: this.#dial(abort), abort, waiters: 0 };
    }
    const dialing = this.#dialing;
    dialing.waiters++;
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        reject(signal?.reason);
        if (--dialing.waiters === 0) dialing.abort.abort(signal?.reason);
      };
      signal?.addEventListener("abort", leave, { once: true });
      dialing.session.then(resolve, reject).finally(() => signal?.removeEventListener("abort", leave));
    });
  }

  async #dial(abort: AbortController): Promise<Session> {
    const { ca, silenceMs = DEFAULT_LIMITS.silenceMs } = this.#options;
    const giveUp = (): void => abort.abort(new DialError(`it did not answer within ${silenceMs} ms`));
    const timer = setTimeout(giveUp, Math.min(silenceMs, 2 ** 30));
    try {
      const session = new Session(await dial(this.#target, { ca, signal: abort.signal }), this.authority, silenceMs);
      this.#sessions.add(session);
      void session.gone.then(() => this.#sessions.delete(session));
      const drop = (): void => session.destroy(abort.signal.reason);
      if (abort.signal.aborted) drop();
      abort.signal.addEventListener("abort", drop);
      await session.ready.catch(explainGreeting).finally(() => abort.signal.removeEventListener("abort", drop));
      session.rest();
      this.#current = session;
      return session;
    } finally {
      clearTimeout(timer);
      if (this.#dialing?.abort === abort) this.#dialing = undefined;
    }
  }
}

function explainGreeting(cause: NodeJS.ErrnoException): never {
  if (cause instanceof DialError) throw cause;
  if (String(cause.code).startsWith("ERR_HTTP2_")) {
    throw new DialError("what answers there does not speak HTTP/2, so it is not an agent", { cause });
  }
  throw new DialError(`the connection was closed before any answer (${cause.code ?? cause.message})`, { cause });
}
