// What a caller needs of every transport beside Connect's own interface. Nothing here is Node's, so browsers use it too.
export { DialError } from "../connection.ts";
export { BrokenAnswer } from "./failures.ts";
export { type Guard, guardedTransport } from "./guarded-transport.ts";
export { MessageQueue, type PartialMessage } from "./message-queue.ts";
export { CallWatch, type ReadyMessages } from "./watch.ts";
