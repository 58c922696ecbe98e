import { type Connection, DialError } from "./connection.ts";

const MIN_SILENCE_CHECKS = 4;

/**
 * A connection that carries calls. Only while calls are open does it keep the process alive and watch the peer for
 * silence.
 */
export abstract class Session {
  /** Why the connection ended. */
  failure: Error | undefined;
  readonly #connection: Connection;
  readonly #watch: NodeJS.Timeout;
  #calls = 0;
  #quietChecks = 0;
  #retired = false;

  /** A connection with calls that has been quiet for `pingAfterMs`, or for a quarter of `silenceMs`, is pinged. */
  constructor(connection: Connection, silenceMs: number, pingAfterMs = 2 ** 30) {
    this.#connection = connection;
    connection.on("error", (error) => this.destroy(error));
    const checkMs = Math.min(silenceMs / MIN_SILENCE_CHECKS, pingAfterMs);
    this.#watch = setInterval(() => this.#checkSilence(silenceMs, checkMs), checkMs);
    this.#watch.unref();
  }

  get usable(): boolean {
    return !this.#retired && !this.failure;
  }

  /** True if further calls should go to a new connection. */
  abstract get needsReplacing(): boolean;

  /** Asks the peer for a sign of life. The subclass must call `heard` when one arrives. */
  protected abstract ping(): void;

  /** Fails every call. */
  protected abstract endCalls(reason: Error): void;

  heard(): void {
    this.#quietChecks = 0;
  }

  /** Stops taking new calls, and closes the connection after the last open one. */
  retire(): void {
    this.#retired = true;
    this.releaseIfIdle();
  }

  /** If no call is open, closes a retired connection, and lets any other stop keeping the process alive. */
  releaseIfIdle(): void {
    if (this.#calls > 0 || this.failure) return;
    if (this.#retired) this.destroy(new DialError("the connection was replaced"));
    else this.#connection.unref();
  }

  destroy(reason: Error): void {
    if (this.failure) return;
    this.failure = reason;
    clearInterval(this.#watch);
    this.endCalls(reason);
    // The connection is destroyed and not ended, because a graceful end would wait for ever to write its last bytes to
    // a dead peer.
    this.#connection.destroy();
  }

  protected callBegan(): void {
    if (this.#calls++ > 0) return;
    this.#connection.ref();
    this.heard();
  }

  protected callEnded(): void {
    this.#calls--;
    this.releaseIfIdle();
  }

  // Silence is measured by counting checks and not by the clock, so a client that was itself suspended does not drop
  // the peer.
  #checkSilence(silenceMs: number, checkMs: number): void {
    if (this.#calls === 0) return;
    this.#quietChecks++;
    if ((this.#quietChecks - 1) * checkMs >= silenceMs)
      this.destroy(new DialError(`it was silent for ${silenceMs} ms`));
    else if (this.#quietChecks > 1) this.ping();
  }
}
