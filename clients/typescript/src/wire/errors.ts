import { type DescMethod, fromBinary } from "@bufbuild/protobuf";
import { Code, type ConnectError } from "@connectrpc/connect";
import {
  type Capability,
  type ErrorCodeName,
  ErrorDetailSchema,
  errorCodes,
  fromErrorDetail,
  rulesOf,
} from "@guestwire/protocol";
import { BrokenAnswer, DialError } from "@guestwire/transport/calls";
import { brokenReply, VMError } from "../error.ts";
import { inOptionNames } from "./spelling.ts";

const MAX_MESSAGE_CHARS = 8192;

// For errors with no detail, which come from a proxy or from the backend's RPC library.
const BY_RPC_STATUS = new Map<Code, ErrorCodeName>([
  [Code.InvalidArgument, "INVALID_ARGUMENT"],
  [Code.FailedPrecondition, "INVALID_STATE"],
  [Code.ResourceExhausted, "QUOTA_EXCEEDED"],
  [Code.NotFound, "NOT_FOUND"],
  [Code.AlreadyExists, "ALREADY_EXISTS"],
  [Code.PermissionDenied, "PERMISSION_DENIED"],
  [Code.Unauthenticated, "UNAUTHENTICATED"],
  [Code.Unimplemented, "UNSUPPORTED"],
  [Code.Unavailable, "UNAVAILABLE"],
  // Without a detail, these three say only that the call was given up. As ABORTED or TIMED_OUT they would seem to say
  // that the execution was stopped.
  [Code.Canceled, "UNAVAILABLE"],
  [Code.Aborted, "UNAVAILABLE"],
  [Code.DeadlineExceeded, "UNAVAILABLE"],
]);
// For an error with a detail whose code is newer than this client. The backend itself sent that, so it is about the
// execution. Rule 1.10 gives this table.
const NEWER_CODE_BY_RPC_STATUS = new Map<Code, ErrorCodeName>([
  ...BY_RPC_STATUS,
  [Code.Aborted, "ABORTED"],
  [Code.Canceled, "INTERNAL"],
  [Code.DeadlineExceeded, "TIMED_OUT"],
  [Code.DataLoss, "INTERRUPTED"],
]);

/** An error that came as the backend's answer. */
export class BackendError extends VMError {}

/** The connection failed. That does not say whether the backend carried out the call. */
export class LinkError extends VMError {
  /** Trying again will not help. */
  readonly permanent: boolean;

  constructor(message: string, permanent = false, cause?: unknown) {
    super("UNAVAILABLE", message, {}, { cause });
    this.permanent = permanent;
  }
}

/** The connection seems alive, but this call is not being answered. */
export class Overdue extends LinkError {}

export function lacking(capability: Capability): VMError {
  return new BackendError("UNSUPPORTED", `the backend lacks the capability "${capability}"`, { capability });
}

export function toVMError({ cause, code, rawMessage, details }: ConnectError, method: DescMethod): VMError {
  if (cause instanceof DialError) return new LinkError(cause.message, cause.permanent, cause);
  if (cause instanceof BrokenAnswer) return brokenReply(cause.message, cause.cause);
  if (cause !== undefined) return new VMError("INTERNAL", rawMessage, {}, { cause });
  const words = rawMessage.slice(0, MAX_MESSAGE_CHARS) || `the call failed with the status ${Code[code]}`;
  // `findDetails` is not used, because it treats a detail that cannot be decoded as absent.
  const found = details.find((each) => "type" in each && each.type === ErrorDetailSchema.typeName);
  const { capability } = rulesOf(method);
  // A backend that does not know the method cannot name the missing capability, so the schema supplies it.
  if (!found && code === Code.Unimplemented && capability && method.methodKind !== "bidi_streaming")
    return lacking(capability);
  if (!found) return new BackendError(BY_RPC_STATUS.get(code) ?? "INTERNAL", words);
  try {
    const detail = fromBinary(ErrorDetailSchema, found.value as Uint8Array, { readUnknownFields: false });
    const name = errorCodes.name(detail.code) ?? NEWER_CODE_BY_RPC_STATUS.get(code) ?? "INTERNAL";
    return new BackendError(name, inOptionNames(words, detail.field, method.input), fromErrorDetail(detail));
  } catch (unreadable) {
    return brokenReply(`the detail of its error cannot be read (${words})`, unreadable);
  }
}
