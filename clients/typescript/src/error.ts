import type { ErrorCodeName, ErrorFacts } from "@guestwire/protocol";
import type { PartialResult } from "./api/records.ts";

/** The error codes of errors.proto, plus `COMMAND_FAILED`, which only a result's `check()` throws. */
export type ErrorCode = ErrorCodeName | "COMMAND_FAILED";

/** Details of an error. A field is set only if it is known. `ErrorDetail` in errors.proto documents most of them. */
export interface VMErrorDetail extends ErrorFacts {
  /**
   * The output so far and the record. Set for an `exec` that was stopped, a failed `check()`, and a failed wait for a
   * program to become ready.
   */
  result?: PartialResult;
  /** The output limit that an `exec` exceeded. */
  maxOutputBytes?: number;
  /** The size of a gap in a byte stream. `cursor` is the position after the gap. */
  missingBytes?: number;
  cursor?: number;
}

/** The error that every call of this client fails with. Branch on `code`: the message is meant for people. */
export class VMError extends Error {
  override name = "VMError";
  readonly code: ErrorCode;
  readonly detail: VMErrorDetail;

  constructor(code: ErrorCode, message: string, detail: VMErrorDetail = {}, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
    this.detail = detail;
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is VMError {
  return error instanceof VMError && codes.includes(error.code);
}

export function invalid(field: string, problem: string): VMError {
  return new VMError("INVALID_ARGUMENT", `${field} ${problem}`, { field });
}

/** Builds the error for a reply that violates the protocol. The guest is untrusted, so this is an ordinary error. */
export function brokenReply(problem: string, cause?: unknown): VMError {
  return new VMError("PROTOCOL_ERROR", `the backend broke the protocol: ${problem}`, {}, { cause });
}

/**
 * Builds the error for a signal that has fired. The client's internal signals carry a ready VMError as their reason.
 */
export function aborted(signal: AbortSignal): VMError {
  if (signal.reason instanceof VMError) return signal.reason;
  return new VMError("ABORTED", "the call was aborted by its signal", {}, { cause: signal.reason });
}
