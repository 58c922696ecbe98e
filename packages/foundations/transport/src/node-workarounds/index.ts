// This folder has what is done only because of how Node behaves. node.test.ts shows each behaviour with plain Node, so a
// test there that fails on every supported Node means that its workaround can be deleted. These are the HTTP server's.
export { closeGently, enforceTimeouts, keepAliveOnlyIfRead } from "./http1.ts";
export { afterTrailers, closeUnread, destroyWhenAborted, reset } from "./http2-stream-ends.ts";
export { hasPendingWrite, widenWindowSafely } from "./http2-writes.ts";
export { WriteTurns } from "./write-turns.ts";
