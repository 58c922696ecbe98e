// The errors with which a transport fails a call. All are ConnectErrors. An error that the backend sent has no `cause`,
// and every error that arose on the caller's side has one.
import { Code, ConnectError } from "@connectrpc/connect";
import { DialError } from "../connection.ts";

/** The `cause` of a failure when the backend's answer violates the protocol or exceeds a limit. */
export class BrokenAnswer extends Error {
  override name = "BrokenAnswer";
}

export function brokenAnswer(problem: string, cause?: unknown): ConnectError {
  return ConnectError.from(new BrokenAnswer(problem, { cause }), Code.Internal);
}

/**
 * The error for a call whose answer did not arrive in full. The call may or may not have been carried out. The `cause`
 * is a DialError.
 */
export function lostCall(reason: Error | string): ConnectError {
  const cause =
    typeof reason === "string"
      ? new DialError(reason)
      : reason instanceof DialError
        ? reason
        : new DialError(reason.message, { cause: reason });
  return ConnectError.from(cause, Code.Unavailable);
}
