// The one place where errors become RPC statuses.
import { type JsonValue, toBinary, toJson } from "@bufbuild/protobuf";
import { ErrorDetailSchema, RPC_STATUS, toErrorDetail } from "@guestwire/protocol";
import { errnoOf, Fault, messageOf, SHORTAGES } from "../fault.ts";
import { log } from "../log.ts";

const HTTP_STATUS: Record<(typeof RPC_STATUS)[keyof typeof RPC_STATUS], number> = {
  invalid_argument: 400,
  failed_precondition: 400,
  unauthenticated: 401,
  permission_denied: 403,
  not_found: 404,
  already_exists: 409,
  aborted: 409,
  resource_exhausted: 429,
  internal: 500,
  data_loss: 500,
  unimplemented: 501,
  unavailable: 503,
  deadline_exceeded: 504,
};

export interface WireError {
  httpStatus: number;
  /** As the Connect protocol writes it. */
  json: { code: string; message: string; details: { type: string; value: string; debug: JsonValue }[] };
}

export function toWireError(error: unknown): WireError {
  const { code, message, facts } = error instanceof Fault ? error : unforeseen(error);
  const detail = toErrorDetail(code, facts);
  const value = Buffer.from(toBinary(ErrorDetailSchema, detail)).toString("base64").replace(/=+$/, "");
  const details = [{ type: ErrorDetailSchema.typeName, value, debug: toJson(ErrorDetailSchema, detail) }];
  return { httpStatus: HTTP_STATUS[RPC_STATUS[code]], json: { code: RPC_STATUS[code], message, details } };
}

function unforeseen(error: unknown): Fault {
  const errno = errnoOf(error);
  // Any system call can meet one of these.
  const shortage = errno && SHORTAGES[errno];
  if (shortage) return new Fault("IO_FAILED", `${messageOf(error)}; ${shortage}`, { errno });
  log("error", "call-failed", { error: error instanceof Error ? error.stack : String(error) });
  return new Fault("INTERNAL", `a fault in the agent: ${messageOf(error)}`);
}
