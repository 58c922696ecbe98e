// Recognises the errors with which the agent may answer while its memory budget is full.
import type { ErrorCode, VMError } from "@guestwire/client";
import * as client from "./built-client.ts";

export const BUDGET_LIMIT = "memory_budget_bytes";

export function hasCode(error: unknown, code: ErrorCode): error is VMError {
  return error instanceof client.VMError && error.code === code;
}

/** Whether a call failed because the memory budget had no room for it. */
export function isBudgetError(error: unknown): error is VMError {
  return hasCode(error, "QUOTA_EXCEEDED") && error.detail.limit === BUDGET_LIMIT;
}

/** Whether the agent had no room for a start, and says that the program did not run. */
export function isRefusedStart(error: unknown): boolean {
  return isBudgetError(error) && error.detail.started === "no";
}

/** Whether the client gave a call up because the agent might have forgotten its id. Nothing was evicted in that case. */
export function isTooLateToRepeat(error: unknown): boolean {
  return hasCode(error, "EXPIRED") && /sent too long ago|no answer came while/.test(error.message);
}
