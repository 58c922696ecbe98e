import { DEFAULT_LIMITS } from "@guestwire/protocol";
import { type Connection, DialError } from "./connection.ts";
import { type DialOptions, dial } from "./dial.ts";
import type { Session } from "./session.ts";
import type { Target } from "./target.ts";

export interface SessionOptions extends Pick<DialOptions, "ca"> {
  /** How long a dial, or a connection with open calls, may be silent before it counts as dead. Default 45 s. */
  silenceMs?: number;
}

/** Keeps one session to a target, and dials again when a call finds it gone. */
export abstract class Dialer<Kind extends Session> {
  readonly authority: string;
  /** `authority`, and the path prefix of an `http:` target. */
  readonly baseUrl: string;
  /**
   * Whether a lost connection is dialled again. Turn it off where a second dial would reach a different agent, as with
   * `local:`.
   */
  redial: boolean;
  protected readonly silenceMs: number;
  readonly #target: Target;
  readonly #ca: SessionOptions["ca"];
  /**
   * Each open connection, with its session once it has one. `gone` resolves when the connection has closed and any
   * program behind it has ended.
   */
  readonly #connections = new Map<Connection, { gone: Promise<unknown>; session?: Kind }>();
  #current: Kind | undefined;
  #dialing: { session: Promise<Kind>; abort: AbortController; waiters: number } | undefined;
  #closed = false;

  constructor(target: Target, options: SessionOptions = {}) {
    this.#target = target;
    this.#ca = options.ca;
    this.silenceMs = options.silenceMs ?? DEFAULT_LIMITS.silenceMs;
    this.authority = target.kind === "http" ? target.origin : "http://guestwire";
    this.baseUrl = this.authority + (target.kind === "http" ? target.prefix : "");
    this.redial = target.kind !== "local";
  }

  /** Ends every call, and resolves once any program that was run for the target has ended. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#dialing?.abort.abort(new DialError("the client was closed", { permanent: true }));
    for (const [connection, { session }] of this.#connections) {
      connection.ref();
      session?.destroy(new DialError("the connection was closed by this client"));
    }
    await Promise.all([...this.#connections.values()].map(({ gone }) => gone));
  }

  /**
   * Does the handshake, and resolves once the peer has answered. It must reject if the connection is destroyed before
   * that.
   */
  protected abstract greet(connection: Connection): Promise<Kind>;

  /** The current session, or undefined if a new call has to dial first. */
  protected get session(): Kind | undefined {
    if (this.redial && this.#current?.needsReplacing) this.#current.retire();
    return this.#current?.usable ? this.#current : undefined;
  }

  /** Dials the target. Concurrent callers share one dial, which is aborted when the last of them gives up. */
  protected connect(signal: AbortSignal | undefined): Promise<Kind> {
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

  async #dial(abort: AbortController): Promise<Kind> {
    const giveUp = (): void => abort.abort(new DialError(`it did not answer within ${this.silenceMs} ms`));
    const timer = setTimeout(giveUp, Math.min(this.silenceMs, 2 ** 30));
    try {
      const connection = await dial(this.#target, { ca: this.#ca, signal: abort.signal });
      this.#current = await this.#begin(connection, abort.signal);
      this.#current.releaseIfIdle();
      return this.#current;
    } finally {
      clearTimeout(timer);
      if (this.#dialing?.abort === abort) this.#dialing = undefined;
    }
  }

  async #begin(connection: Connection, signal: AbortSignal): Promise<Kind> {
    const closed = new Promise((resolve) => connection.on("error", () => {}).once("close", resolve));
    const gone = closed.then(() => connection.finished).then(() => this.#connections.delete(connection));
    this.#connections.set(connection, { gone });
    const drop = (): void => void connection.destroy();
    signal.addEventListener("abort", drop);
    let session: Kind | undefined;
    try {
      signal.throwIfAborted();
      session = await this.greet(connection);
      signal.throwIfAborted();
      if (connection.destroyed) throw connection.errored ?? new DialError("the connection was closed");
      this.#connections.set(connection, { gone, session });
      return session;
    } catch (error) {
      const reason = signal.aborted ? signal.reason : explainGreeting(error as Error);
      session?.destroy(reason);
      drop();
      throw reason;
    } finally {
      signal.removeEventListener("abort", drop);
    }
  }
}

export function notAnAgent(cause?: unknown): DialError {
  return new DialError("what answers there does not speak HTTP/2, so it is not an agent", { cause });
}

function explainGreeting(cause: NodeJS.ErrnoException): DialError {
  if (cause instanceof DialError) return cause;
  if (String(cause.code).startsWith("ERR_HTTP2_")) return notAnAgent(cause);
  return new DialError(`the connection was closed before any answer (${cause.code ?? cause.message})`, { cause });
}
