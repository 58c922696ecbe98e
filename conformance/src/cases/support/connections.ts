import { parseTarget } from "@guestwire/transport";
import type { Context } from "../../case.ts";

/** Whether `t.connect()` reaches the same backend. A program at the end of a pipe may be a new one each time. */
export function sharesItsBackend(t: Context): boolean {
  return t.has("resume") || !["command", "local"].includes(parseTarget(t.target).kind);
}
