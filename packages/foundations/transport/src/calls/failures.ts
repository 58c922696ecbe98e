// A transport fails a call with a ConnectError. One that the backend sent has no `cause`, and every other has one.
import { Code, ConnectError } from "@connectrpc/connect";
import { DialError } from "../connection.ts";

/** The cause where the backend's answer breaks the protocol, or a limit. */
export class BrokenAnswer extends Error {
  override name = "BrokenAnswer";
}

export function brokenAnswer(problem: string, cause?: unknown): ConnectError {
  return ConnectError.from(new BrokenAnswer(problem, { cause }), Code.Internal);
}

/** The call got no whole answer, which says nothing about whether it was carried out. Its cause is a DialError. */
export function lostCall(reason: Error | string): ConnectError {
  const cause =
    typeof reason === "string"
      ? new DialError(reason)
      : reason instanceof DialError
        ? reason
        : new DialError(reason.message, { cause: reason });
  return ConnectError.from(cause, Code.Unavailable);
}
