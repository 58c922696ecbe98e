import type { ErrorCodeName, ErrorFacts } from "@guestwire/protocol";
import type { PartialResult } from "./api/records.ts";

/** The codes of errors.proto, and the one that only `check` on a result gives. */
export type ErrorCode = ErrorCodeName | "COMMAND_FAILED";

/** Holds only what is known. `ErrorDetail` in errors.proto says what the backend's fields mean. */
export interface VMErrorDetail extends ErrorFacts {
  /** The output so far and the record, for an `exec` that was stopped, a failed `check` or a program that is not ready. */
  result?: PartialResult;
  /** The limit that an `exec` passed. */
  maxOutputBytes?: number;
  /** For a gap in a byte stream: its size, and the cursor after it. */
  missingBytes?: number;
  cursor?: number;
}

/** Every failure of the client. Programs decide by `code`; the message is for people. */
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

/** The guest is not trusted, so what breaks the protocol is an error like any other. */
export function brokenReply(problem: string, cause?: unknown): VMError {
  return new VMError("PROTOCOL_ERROR", `the backend broke the protocol: ${problem}`, {}, { cause });
}

/** The error for a signal that has fired. The client's own signals carry theirs as the reason. */
export function aborted(signal: AbortSignal): VMError {
  if (signal.reason instanceof VMError) return signal.reason;
  return new VMError("ABORTED", "the call was aborted by its signal", {}, { cause: signal.reason });
}
