import { parseTarget } from "@guestwire/transport";
import type { Wire } from "../../backend/connection.ts";
import type { Context } from "../../case.ts";

/**
 * Whether `t.connect()` reaches the same backend. A target that starts a program may start a new backend for each
 * connection.
 */
export function sharesItsBackend(t: Context): boolean {
  return t.has("resume") || !["command", "local"].includes(parseTarget(t.target).kind);
}

/** The wire format that every backend must speak. */
export const MANDATORY: Wire = { protocol: "connect", encoding: "binary", http: "2" };
