// What both ends of a connection of frames have in common.
export { BufferPool } from "../buffer-pool.ts";
export { lengthOf, MESSAGE_HEADER_BYTES } from "../calls/envelope.ts";
export { lendReads } from "../node-workarounds/lend-reads.ts";
export { REQUEST_WINDOW_BYTES } from "../request-window.ts";
export type { CallHandler, FrameCall, Outgoing } from "./call.ts";
export { FrameConnection } from "./connection.ts";
export { FRAMES_OFFER, FrameError, messageHeader } from "./format.ts";
