export { type Connection, DialError } from "./connection.ts";
export { type DialOptions, dial } from "./dial.ts";
export { SessionManager } from "./http2/session-manager.ts";
export { WriteBehind } from "./node-workarounds/write-behind.ts";
export { parseTarget, type Target, TargetError } from "./target.ts";
export { TargetTransport, type TargetTransportOptions } from "./target-transport.ts";
