// Proof that a caller has received a whole answer, for `Call.onArrived`.
import { constants, type Http2Session, type ServerHttp2Stream } from "node:http2";

/** Answers that end within this time share one PING. */
const BATCH_MS = 20;
/** Over all connections. An answer past this number gets no proof, which is always safe. */
const MAX_AWAITED = 8192;

let awaited = 0;
const sessions = new WeakMap<Http2Session, PingProofs>();
const lastAnswers = new WeakMap<object, () => void>();

/**
 * Call this once flow control can no longer hold back any of the answer, since a PING would overtake that part. The
 * PING is sent after the stream has closed, and so follows the trailers too.
 */
export function proveByPing(stream: ServerHttp2Stream, onArrived: () => void): void {
  const { session } = stream;
  if (!session) return;
  stream.once("close", () => {
    if (stream.aborted || stream.rstCode !== constants.NGHTTP2_NO_ERROR) return;
    const proofs = sessions.get(session) ?? new PingProofs(session);
    sessions.set(session, proofs);
    proofs.add(onArrived);
  });
}

/** For HTTP/1.1, once the whole answer has been written: a caller reads it before it uses the connection again. */
export function proveByNextRequest(connection: object, onArrived: () => void): void {
  lastAnswers.set(connection, onArrived);
}

export function noteRequest(connection: object): void {
  const onArrived = lastAnswers.get(connection);
  lastAnswers.delete(connection);
  onArrived?.();
}

/** Keeps at most one PING outstanding on a connection. Its answer proves all that was written before it. */
class PingProofs {
  #unasked: (() => void)[] = [];
  #busy = false;

  constructor(private readonly session: Http2Session) {}

  add(onArrived: () => void): void {
    if (awaited >= MAX_AWAITED) return;
    awaited++;
    this.#unasked.push(onArrived);
    this.#schedule();
  }

  #schedule(): void {
    if (this.#busy || this.#unasked.length === 0) return;
    this.#busy = true;
    setTimeout(() => this.#ping(), BATCH_MS).unref();
  }

  #ping(): void {
    const asked = this.#unasked.splice(0);
    const settle = (error: Error | null): void => {
      awaited -= asked.length;
      this.#busy = false;
      this.#schedule();
      if (!error) for (const onArrived of asked) onArrived();
    };
    // Node calls back with an error when the session ends first.
    if (this.session.destroyed) settle(new Error("the connection has closed"));
    else this.session.ping(settle);
  }
}
