import { base64Decode } from "@bufbuild/protobuf/wire";
import { type ErrorCodeName, ErrorDetailSchema, errorCodes, fromErrorDetail } from "@guestwire/protocol";
import { brokenReply, VMError } from "../error.ts";
import { decode } from "./codec.ts";

export const MAX_ERROR_BYTES = 1024 * 1024;
const MAX_MESSAGE_CHARS = 8192;

// For errors with no detail, which come from a proxy or from the backend's RPC library.
const BY_RPC_STATUS = new Map<unknown, ErrorCodeName>([
  ["invalid_argument", "INVALID_ARGUMENT"],
  ["failed_precondition", "INVALID_STATE"],
  ["resource_exhausted", "QUOTA_EXCEEDED"],
  ["not_found", "NOT_FOUND"],
  ["already_exists", "ALREADY_EXISTS"],
  ["permission_denied", "PERMISSION_DENIED"],
  ["unauthenticated", "UNAUTHENTICATED"],
  ["unimplemented", "UNSUPPORTED"],
  ["unavailable", "UNAVAILABLE"],
  // These are about the call. As ABORTED or TIMED_OUT they would pass for news of the execution.
  ["canceled", "UNAVAILABLE"],
  ["aborted", "UNAVAILABLE"],
  ["deadline_exceeded", "UNAVAILABLE"],
]);
// For a backend's own error whose code is newer than this client. That one is news of the execution.
const NEWER_CODE_BY_RPC_STATUS = new Map<unknown, ErrorCodeName>([
  ...BY_RPC_STATUS,
  ["aborted", "ABORTED"],
  ["canceled", "ABORTED"],
  ["deadline_exceeded", "TIMED_OUT"],
  ["data_loss", "INTERRUPTED"],
]);
const BY_HTTP_STATUS = new Map<number, ErrorCodeName>([
  [401, "UNAUTHENTICATED"],
  [403, "PERMISSION_DENIED"],
  [404, "UNSUPPORTED"],
  [408, "UNAVAILABLE"],
  [413, "QUOTA_EXCEEDED"],
  [429, "UNAVAILABLE"],
  [501, "UNSUPPORTED"],
  [502, "UNAVAILABLE"],
  [503, "UNAVAILABLE"],
  [504, "UNAVAILABLE"],
  [505, "UNSUPPORTED"],
]);

/** An error that came as an answer, and so is the last of its response. */
export class BackendError extends VMError {}

type Json = Partial<Record<string, unknown>>;

/** The error of a response whose status is not 200. */
export function errorOfResponse(status: number, body: Uint8Array): VMError {
  const error = parse(body);
  if (typeof error?.code === "string") return fromConnectError(error);
  const code = BY_HTTP_STATUS.get(status) ?? "PROTOCOL_ERROR";
  return new BackendError(code, `the answer was HTTP ${status}, and not an agent's: check the target and any proxy`);
}

/** The error in the last message of a stream, if it has one. */
export function errorOfStreamEnd(message: Uint8Array): VMError | undefined {
  const end = parse(message);
  if (!end) return brokenReply("the end of its stream is not a JSON object");
  return end.error ? fromConnectError(end.error as Json) : undefined;
}

function parse(bytes: Uint8Array): Json | undefined {
  try {
    const value: unknown = JSON.parse(new TextDecoder().decode(bytes));
    return typeof value === "object" && value !== null ? value : undefined;
  } catch {
    return undefined;
  }
}

function fromConnectError({ code, message, details }: Json): VMError {
  const text = [message, code].find((each) => typeof each === "string" && each !== "") ?? "the call failed";
  const words = (text as string).slice(0, MAX_MESSAGE_CHARS);
  const found = Array.isArray(details) && details.find((each) => each?.type === ErrorDetailSchema.typeName);
  if (!found) return new BackendError(BY_RPC_STATUS.get(code) ?? "INTERNAL", words);
  try {
    const detail = decode(ErrorDetailSchema, base64Decode(found.value));
    const name = errorCodes.name(detail.code) ?? NEWER_CODE_BY_RPC_STATUS.get(code) ?? "INTERNAL";
    return new BackendError(name, words, fromErrorDetail(detail));
  } catch (cause) {
    return brokenReply(`the detail of its error cannot be read (${words})`, cause);
  }
}
