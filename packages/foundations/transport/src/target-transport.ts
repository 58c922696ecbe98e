import type { ContextValues, Transport } from "@connectrpc/connect";
import { lostCall } from "./calls/failures.ts";
import { CallWatch } from "./calls/watch.ts";
import { type Connection, DialError } from "./connection.ts";
import { Dialer, type SessionOptions } from "./dialer.ts";
import { offerFrames } from "./frames-client/offer.ts";
import { FramesSession } from "./frames-client/session.ts";
import type { ConnectSession } from "./http2/connect-session.ts";
import type { Target } from "./target.ts";

export interface TargetTransportOptions extends SessionOptions {
  /** For tests of a backend: "frames" fails a dial that is answered in HTTP/2, and "http2" makes no offer. */
  wire?: "frames" | "http2";
}

type AnySession = FramesSession | ConnectSession;

/**
 * A Connect transport to a target. It speaks frames if the backend supports them, and HTTP/2 otherwise. It never
 * retries a call.
 */
export class TargetTransport extends Dialer<AnySession> implements Transport {
  readonly #wire: TargetTransportOptions["wire"];

  constructor(target: Target, options: TargetTransportOptions = {}) {
    super(target, options);
    // A path prefix tells a proxy which guest is meant, and only HTTP carries it.
    this.#wire = options.wire ?? (this.baseUrl === this.authority ? undefined : "http2");
  }

  readonly unary: Transport["unary"] = (method, signal, timeoutMs, header, input, values) =>
    this.#call(signal, timeoutMs, values, (via, leftMs) => via.unary(method, signal, leftMs, header, input, values));

  readonly stream: Transport["stream"] = (method, signal, timeoutMs, header, input, values) =>
    this.#call(signal, timeoutMs, values, (via, leftMs) => via.stream(method, signal, leftMs, header, input, values));

  protected async greet(connection: Connection): Promise<AnySession> {
    const { authority, baseUrl, silenceMs } = this;
    const offered = this.#wire !== "http2";
    const greeting = offered && (await offerFrames(connection));
    if (greeting) return new FramesSession(connection, greeting, silenceMs);
    if (this.#wire === "frames") throw new DialError("it answered the offer of frames in HTTP/2", { permanent: true });
    // Loaded on demand, because loading HTTP/2 and Connect's client takes longer than running a whole command in
    // frames.
    const { ConnectSession } = await import("./http2/connect-session.ts");
    if (connection.destroyed) throw connection.errored ?? new Error("it hung up");
    const session = new ConnectSession(connection, { authority, baseUrl, silenceMs, offered });
    await session.ready;
    return session;
  }

  #call<Response>(
    signal: AbortSignal | undefined,
    timeoutMs: number | undefined,
    values: ContextValues | undefined,
    send: (via: Transport, leftMs: number | undefined) => Promise<Response>,
  ): Promise<Response> {
    const { session } = this;
    if (session) return send(session.transport, timeoutMs);
    const begun = performance.now();
    return this.#awaitSession(CallWatch.of(values), signal, timeoutMs).then(({ transport }) => {
      const leftMs =
        timeoutMs && timeoutMs > 0 ? Math.max(Math.ceil(timeoutMs + begun - performance.now()), 1) : undefined;
      return send(transport, leftMs);
    });
  }

  async #awaitSession(watch: CallWatch, signal?: AbortSignal, timeoutMs?: number): Promise<AnySession> {
    const giveUp = new AbortController();
    watch.onCancel = (reason) => giveUp.abort(reason);
    const stopCancelling = watch.cancelAt(signal, timeoutMs);
    try {
      return await this.connect(giveUp.signal);
    } catch (error) {
      throw watch.cancelled ?? lostCall(error as Error);
    } finally {
      stopCancelling();
    }
  }
}
