// What a caller needs from every transport, beyond Connect's own interface. Nothing here depends on Node, so browsers
// use it too.
export { DialError } from "../connection.ts";
export { BrokenAnswer } from "./failures.ts";
export { type Guard, guardedTransport } from "./guarded-transport.ts";
export { MessageQueue, type PartialMessage } from "./message-queue.ts";
export { CallWatch, type ReadyMessages } from "./watch.ts";
