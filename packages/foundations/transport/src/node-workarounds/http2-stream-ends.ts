import { constants, type ServerHttp2Stream } from "node:http2";

/** Ends a stream, and frees what waits to be sent on it. */
export function reset(stream: ServerHttp2Stream, code: number): void {
  stream.close(code);
  destroyNextTick(stream);
}

/** Node ends a stream that was closed with NO_ERROR only once its buffered request has been read. */
export function destroyWhenAborted(stream: ServerHttp2Stream): void {
  stream.once("aborted", () => destroyNextTick(stream));
}

/**
 * Tells a caller to stop sending, without an error. The rest of the request is discarded, because the stream would
 * otherwise never close.
 */
export function closeUnread(stream: ServerHttp2Stream): void {
  stream.removeAllListeners("data");
  stream.close(constants.NGHTTP2_NO_ERROR);
  stream.resume();
}

/** Node sends the trailers a moment after it asks for them, and drops them if the stream is closed meanwhile. */
export function afterTrailers(stream: ServerHttp2Stream, then: () => void): void {
  stream.once("wantTrailers", () => setImmediate(then));
}

/**
 * Node emits "aborted" before it tells nghttp2 about the reset. If the stream is destroyed in between, the reset is
 * lost, and nghttp2 may poll the destroyed stream for data forever.
 */
function destroyNextTick(stream: ServerHttp2Stream): void {
  process.nextTick(() => stream.destroy());
}
