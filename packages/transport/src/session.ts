import {
  type ClientHttp2Session,
  type ClientHttp2Stream,
  connect,
  constants,
  type OutgoingHttpHeaders,
} from "node:http2";
import { type Connection, DialError } from "./connection.ts";
import { WriteBehind } from "./write-behind.ts";

const MiB = 1024 * 1024;
// A paused stream holds this much at most. Node returns the connection's credit at once, so it starves no other.
const STREAM_WINDOW_BYTES = 4 * MiB;
const CONNECTION_WINDOW_BYTES = 64 * MiB;
// In megabytes. Node counts queued requests against it, and an Exec's stdin alone may be 64 MiB.
const SESSION_MEMORY_MB = 4096;
// A Node server ends a connection that passes 1,000 resets in a burst or 33 a second after that.
const RESET_BURST = 500;
const RESETS_PER_SECOND = 25;
const SILENCE_CHECKS = 4;

/** One HTTP/2 connection. It keeps the process alive, and is watched for silence, only while it has calls. */
export class Session {
  /** Resolves when the peer has shown that it speaks HTTP/2. */
  readonly ready: Promise<void>;
  /** Resolves when the connection, and any program behind it, is gone. */
  readonly gone: Promise<void>;
  /** Why the connection ended. */
  failure: Error | undefined;
  readonly #connection: Connection;
  readonly #http2: ClientHttp2Session;
  readonly #owedResets = new Set<ClientHttp2Stream>();
  #resetCredit = RESET_BURST;
  #resetCreditAt = performance.now();
  #resetTimer: NodeJS.Timeout | undefined;
  #calls = 0;
  #quietChecks = 0;
  #retired = false;

  constructor(connection: Connection, authority: string, silenceMs: number) {
    this.#connection = connection;
    connection.on("error", (error) => this.destroy(error));
    const http2 = connect(authority, {
      createConnection: () => new WriteBehind(connection),
      settings: { initialWindowSize: STREAM_WINDOW_BYTES, enablePush: false },
      maxSessionMemory: SESSION_MEMORY_MB,
    });
    this.#http2 = http2;
    http2.on("error", (error) => this.destroy(error));
    http2.on("ping", () => this.heard());
    http2.once("connect", () => http2.destroyed || http2.setLocalWindowSize(CONNECTION_WINDOW_BYTES));

    const watch = setInterval(() => this.#checkSilence(silenceMs), Math.min(silenceMs / SILENCE_CHECKS, 2 ** 30));
    watch.unref();
    const explained = new Promise((resolve) => http2.once("close", resolve));
    const closed = new Promise((resolve) => connection.once("close", resolve)).then(async () => {
      // A session that ended the connection itself gives its reason only afterwards.
      if (http2.destroyed) await explained;
      clearInterval(watch);
      clearTimeout(this.#resetTimer);
      this.destroy(new DialError("the connection was closed"));
    });
    this.gone = closed.then(() => connection.finished);
    this.ready = new Promise((resolve, reject) => {
      http2.once("remoteSettings", () => resolve());
      void closed.then(() => reject(this.failure));
    });
  }

  get usable(): boolean {
    return !this.#retired && !this.failure && !this.#http2.closed && !this.#http2.destroyed;
  }

  /** Cancelled calls are waiting for their reset, and take up the peer's room for calls meanwhile. */
  get owesResets(): boolean {
    return this.#owedResets.size > 0;
  }

  request(headers: OutgoingHttpHeaders): ClientHttp2Stream {
    // The connection may fail before whoever awaits this stream has it. `failure` then says why.
    const stream = this.#http2.request(headers).on("error", () => {});
    if (this.#calls++ === 0) {
      this.#connection.ref();
      this.heard();
    }
    stream.once("close", () => {
      if (this.#owedResets.delete(stream)) return;
      this.#calls--;
      this.rest();
    });
    return stream;
  }

  /** Ends a call. The peer is told as soon as its limit on resets allows. */
  cancel(stream: ClientHttp2Stream): void {
    if (stream.destroyed || this.#owedResets.has(stream)) return;
    this.#owedResets.add(stream.pause());
    this.#calls--;
    this.#sendResets();
    this.rest();
  }

  heard(): void {
    this.#quietChecks = 0;
  }

  /** Takes no more calls, and closes after its last. */
  retire(): void {
    this.#retired = true;
    this.rest();
  }

  /** Lets the process end if no call is open. */
  rest(): void {
    if (this.#calls > 0 || this.failure) return;
    if (this.#retired) this.destroy(new DialError("the connection was replaced"));
    else this.#connection.unref();
  }

  /** Ends the connection, and keeps the process alive until `gone`. */
  close(): Promise<void> {
    this.#connection.ref();
    this.destroy(new DialError("the connection was closed by this client"));
    return this.gone;
  }

  destroy(reason: Error): void {
    if (this.failure) return;
    this.failure = reason;
    this.#http2.destroy(reason);
    // The session would wait for its last bytes to be written, which a dead peer never allows.
    this.#connection.destroy();
  }

  #sendResets(): void {
    const now = performance.now();
    const earned = ((now - this.#resetCreditAt) / 1000) * RESETS_PER_SECOND;
    this.#resetCredit = Math.min(RESET_BURST, this.#resetCredit + earned);
    this.#resetCreditAt = now;
    for (const stream of this.#owedResets) {
      if (this.#resetCredit < 1) {
        clearTimeout(this.#resetTimer);
        this.#resetTimer = setTimeout(() => this.#sendResets(), 200).unref();
        return;
      }
      this.#resetCredit--;
      this.#owedResets.delete(stream);
      // Its "close" is yet to come, and will count it off.
      this.#calls++;
      stream.close(constants.NGHTTP2_CANCEL);
      stream.destroy();
    }
  }

  // Checks are counted, not timed, so a caller that was itself suspended does not blame the peer.
  #checkSilence(silenceMs: number): void {
    if (this.#calls === 0 || this.#http2.destroyed) return;
    this.#quietChecks++;
    if (this.#quietChecks > SILENCE_CHECKS) this.destroy(new DialError(`it was silent for ${silenceMs} ms`));
    else if (this.#quietChecks > 1) this.#http2.ping((error) => error || this.heard());
  }
}
