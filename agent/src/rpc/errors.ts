// The one place where errors become RPC statuses.
import { Code } from "@connectrpc/connect";
import { codeFromString } from "@connectrpc/connect/protocol-connect";
import { type ErrorDetail, RPC_STATUS, toErrorDetail } from "@guestwire/protocol";
import { errnoOf, Fault, messageOf, SHORTAGES } from "../fault.ts";
import { log } from "../log.ts";

/** Longer than any path that Linux takes whole. An error deep in a tree can name a far longer one, and must fit in a frame. */
const MAX_TEXT_LENGTH = 8192;

/** How a call has failed, in terms that every wire can carry. */
export class RpcStatus {
  constructor(
    readonly code: Code,
    readonly message: string,
    /** Absent where the failure is about the call itself, and says nothing about what it asked for. */
    readonly detail?: ErrorDetail,
  ) {}
}

export const DEADLINE_PASSED = new RpcStatus(Code.DeadlineExceeded, "the operation timed out");
export const CALLER_LEFT = new RpcStatus(Code.Canceled, "the caller left");
export const UNKNOWN_METHOD = new RpcStatus(Code.Unimplemented, "the agent has no such method");

export function toStatus(error: unknown): RpcStatus {
  if (error instanceof RpcStatus) return error;
  const { code, message, facts } = error instanceof Fault ? error : unforeseen(error);
  const shortFacts = Object.entries(facts).map(([name, fact]) => [
    name,
    typeof fact === "string" ? shorten(fact) : fact,
  ]);
  const detail = toErrorDetail(code, Object.fromEntries(shortFacts));
  return new RpcStatus(codeFromString(RPC_STATUS[code]) ?? Code.Internal, shorten(message), detail);
}

/** Keeps the end too, which is where a message says what went wrong. */
function shorten(text: string): string {
  if (text.length <= MAX_TEXT_LENGTH) return text;
  const half = MAX_TEXT_LENGTH / 2;
  // Through UTF-8, so that no half of a surrogate pair is left.
  return Buffer.from(`${text.slice(0, half)}…${text.slice(-half)}`).toString();
}

function unforeseen(error: unknown): Fault {
  const errno = errnoOf(error);
  // Any system call can meet one of these.
  const shortage = errno && SHORTAGES[errno];
  if (shortage) return new Fault("IO_FAILED", `${messageOf(error)}; ${shortage}`, { errno });
  log("error", "call-failed", { error: error instanceof Error ? error.stack : String(error) });
  return new Fault("INTERNAL", `a fault in the agent: ${messageOf(error)}`);
}
