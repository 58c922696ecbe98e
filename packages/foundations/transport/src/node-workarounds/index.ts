// This folder holds the workarounds for Node's own behaviour. node.test.ts demonstrates each behaviour with plain Node,
// so once a test there fails on every supported Node, its workaround can be deleted. This index exports the workarounds
// that the HTTP server needs.
export { closeGently, enforceTimeouts, keepAliveOnlyIfRead } from "./http1.ts";
export { afterTrailers, closeUnread, destroyWhenAborted, reset } from "./http2-stream-ends.ts";
export { hasPendingWrite, widenWindowSafely } from "./http2-writes.ts";
export { WriteScheduler } from "./write-scheduler.ts";
