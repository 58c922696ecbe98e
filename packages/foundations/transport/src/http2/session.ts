import { type ClientHttp2Session, type ClientHttp2Stream, connect, type OutgoingHttpHeaders } from "node:http2";
import { type Connection, DialError } from "../connection.ts";
import { HTTP2_PREFACE } from "../frames/format.ts";
import { ResetPacer } from "../node-workarounds/reset-pacer.ts";
import { WriteBehind } from "../node-workarounds/write-behind.ts";
import { Session } from "../session.ts";

const MiB = 1024 * 1024;
// The most that a paused stream buffers. Node returns the connection's credit at once, so a paused stream does not
// starve the others.
const STREAM_WINDOW_BYTES = 4 * MiB;
const CONNECTION_WINDOW_BYTES = 64 * MiB;
// Node counts queued requests against this limit, and an Exec's stdin alone may be 64 MiB.
const SESSION_MEMORY_MB = 4096;

export interface Http2Options {
  authority: string;
  silenceMs: number;
  /** True if the connection began with the offer of frames, which already contains HTTP/2's preface. */
  offered?: boolean;
}

/** One HTTP/2 connection. */
export class Http2Session extends Session {
  /** Resolves when the peer has shown that it speaks HTTP/2. */
  readonly ready: Promise<void>;
  readonly #http2: ClientHttp2Session;
  readonly #open = new Set<ClientHttp2Stream>();
  readonly #resets = new ResetPacer();

  constructor(connection: Connection, { authority, silenceMs, offered }: Http2Options) {
    super(connection, silenceMs);
    const http2 = connect(authority, {
      createConnection: () => (offered ? new WithoutPreface(connection) : new WriteBehind(connection)),
      settings: { initialWindowSize: STREAM_WINDOW_BYTES, enablePush: false },
      maxSessionMemory: SESSION_MEMORY_MB,
    });
    this.#http2 = http2;
    http2.on("error", (error) => this.destroy(error));
    http2.on("ping", () => this.heard());
    http2.once("connect", () => http2.destroyed || http2.setLocalWindowSize(CONNECTION_WINDOW_BYTES));

    const explained = new Promise((resolve) => http2.once("close", resolve));
    const closed = new Promise((resolve) => connection.once("close", resolve)).then(async () => {
      // If the HTTP/2 session closed the connection itself, it emits its error only afterwards, so wait for that.
      if (http2.destroyed) await explained;
      this.destroy(new DialError("the connection was closed"));
    });
    this.ready = new Promise((resolve, reject) => {
      http2.once("remoteSettings", () => resolve());
      void closed.then(() => reject(this.failure));
    });
  }

  override get usable(): boolean {
    return super.usable && !this.#http2.closed && !this.#http2.destroyed;
  }

  get needsReplacing(): boolean {
    return this.#resets.behind;
  }

  /** Opens a call. If this throws, nothing was sent. */
  request(method: string, path: string, headers: OutgoingHttpHeaders): ClientHttp2Stream {
    if (!this.usable) throw this.failure ?? new DialError("the connection was closed");
    try {
      const stream = this.#http2.request({ ...headers, ":method": method, ":path": path });
      // The connection may fail before the caller has attached its own error listener. `failure` then holds the reason.
      this.#open.add(stream.on("error", () => {}).once("close", () => this.#forget(stream)));
      this.callBegan();
      return stream;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ERR_HTTP2_OUT_OF_STREAMS") this.retire();
      throw error;
    }
  }

  /** Cancels a call. The RST_STREAM is sent as soon as the peer's rate limit on resets allows. */
  cancel(stream: ClientHttp2Stream): void {
    if (stream.destroyed || !this.#open.has(stream)) return;
    this.#resets.reset(stream);
    // A stream whose reset was sent keeps the process alive until the reset is written. A stream whose reset is still
    // queued must not.
    if (!stream.destroyed) this.#forget(stream);
  }

  protected ping(): void {
    if (!this.#http2.destroyed) this.#http2.ping((error) => error || this.heard());
  }

  protected endCalls(reason: Error): void {
    this.#http2.destroy(reason);
  }

  #forget(stream: ClientHttp2Stream): void {
    if (this.#open.delete(stream)) this.callEnded();
  }
}

/** Drops the preface that node:http2 writes first. */
class WithoutPreface extends WriteBehind {
  #leftBytes = HTTP2_PREFACE.length;

  override _writev(chunks: { chunk: Buffer }[], done: () => void): void {
    for (const each of chunks) {
      if (this.#leftBytes === 0) break;
      const dropped = Math.min(this.#leftBytes, each.chunk.length);
      each.chunk = each.chunk.subarray(dropped);
      this.#leftBytes -= dropped;
    }
    super._writev(chunks, done);
  }
}
