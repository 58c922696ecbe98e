export { type Connection, DialError } from "./connection.ts";
export { type DialOptions, dial } from "./dial.ts";
export { SessionManager, type SessionOptions } from "./session-manager.ts";
export { parseTarget, type Target, TargetError } from "./target.ts";
export { WriteBehind } from "./write-behind.ts";
