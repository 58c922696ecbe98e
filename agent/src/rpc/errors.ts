// The one place where errors become RPC statuses.
import { Code } from "@connectrpc/connect";
import { codeFromString } from "@connectrpc/connect/protocol-connect";
import { type ErrorDetail, RPC_STATUS, toErrorDetail } from "@guestwire/protocol";
import { errnoOf, Fault, messageOf, SHORTAGES } from "../fault.ts";
import { log } from "../log.ts";

/**
 * The cap on each text in an error, which must fit in one frame. It exceeds the longest path that Linux accepts, but an
 * error deep in a tree can name a far longer one.
 */
const MAX_TEXT_LENGTH = 8192;

/** How a call has failed, in terms that every wire can carry. */
export class RpcStatus {
  constructor(
    readonly code: Code,
    readonly message: string,
    /**
     * Absent if the failure concerns the call itself, such as its deadline, and says nothing about the requested
     * operation.
     */
    readonly detail?: ErrorDetail,
  ) {}
}

export const DEADLINE_PASSED = new RpcStatus(Code.DeadlineExceeded, "the operation timed out");
export const CALLER_LEFT = new RpcStatus(Code.Canceled, "the caller left");
export const UNKNOWN_METHOD = new RpcStatus(Code.Unimplemented, "the agent has no such method");

export function toStatus(error: unknown): RpcStatus {
  if (error instanceof RpcStatus) return error;
  const { code, message, facts } = error instanceof Fault ? error : toFault(error);
  const shortFacts = Object.entries(facts).map(([name, fact]) => [
    name,
    typeof fact === "string" ? shorten(fact) : fact,
  ]);
  const detail = toErrorDetail(code, Object.fromEntries(shortFacts));
  return new RpcStatus(codeFromString(RPC_STATUS[code]) ?? Code.Internal, shorten(message), detail);
}

/** Cuts out the middle of a long text. The end is kept, because that is where a message says what went wrong. */
function shorten(text: string): string {
  if (text.length <= MAX_TEXT_LENGTH) return text;
  const half = MAX_TEXT_LENGTH / 2;
  // The round trip through UTF-8 replaces any surrogate that the cut has split.
  return Buffer.from(`${text.slice(0, half)}…${text.slice(-half)}`).toString();
}

function toFault(error: unknown): Fault {
  const errno = errnoOf(error);
  // Any system call can fail for lack of a resource, so that is reported as IO_FAILED and not as a bug in the agent.
  const shortage = errno && SHORTAGES[errno];
  if (shortage) return new Fault("IO_FAILED", `${messageOf(error)}; ${shortage}`, { errno });
  log("error", "call-failed", { error: error instanceof Error ? error.stack : String(error) });
  return new Fault("INTERNAL", `a fault in the agent: ${messageOf(error)}`);
}
