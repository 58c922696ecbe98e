// `guestwire/browser`: the client built on `fetch`. It imports nothing from Node.
export type { LinuxSignal } from "@guestwire/protocol";
export type * from "../api/files.ts";
export type * from "../api/handles.ts";
export type * from "../api/options.ts";
export type * from "../api/ports.ts";
export type * from "../api/records.ts";
export type * from "../api/sessions.ts";
export type * from "../api/stats.ts";
export type * from "../api/sync.ts";
export type * from "../api/vm.ts";
export type * from "../api/watch.ts";
export { isFinal } from "../convert/records.ts";
export { type ErrorCode, VMError, type VMErrorDetail } from "../error.ts";
export { connect } from "./connect.ts";
