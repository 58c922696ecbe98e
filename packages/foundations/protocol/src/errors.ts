import { create } from "@bufbuild/protobuf";
import { type ErrorDetail, ErrorDetailSchema } from "./gen/guestwire/v1/errors_pb.ts";
import {
  type ErrorCodeName,
  errorCodes,
  type StartedName,
  type StartStepName,
  startedStates,
  startSteps,
} from "./names.ts";

/** The RPC status of each error code, as the Connect protocol spells it. */
export const RPC_STATUS = {
  INVALID_ARGUMENT: "invalid_argument",
  INVALID_STATE: "failed_precondition",
  START_FAILED: "failed_precondition",
  IO_FAILED: "failed_precondition",
  QUOTA_EXCEEDED: "resource_exhausted",
  TIMED_OUT: "deadline_exceeded",
  ABORTED: "aborted",
  INTERRUPTED: "data_loss",
  NOT_FOUND: "not_found",
  ALREADY_EXISTS: "already_exists",
  ALREADY_ATTACHED: "failed_precondition",
  EXPIRED: "not_found",
  DISABLED: "permission_denied",
  UNSUPPORTED: "unimplemented",
  UNAUTHENTICATED: "unauthenticated",
  PERMISSION_DENIED: "permission_denied",
  UNAVAILABLE: "unavailable",
  PROTOCOL_ERROR: "invalid_argument",
  INTERNAL: "internal",
} as const satisfies Record<ErrorCodeName, string>;

const CODE_BY_ERRNO: Record<string, ErrorCodeName> = {
  ENOENT: "NOT_FOUND",
  EEXIST: "ALREADY_EXISTS",
  EACCES: "PERMISSION_DENIED",
  EPERM: "PERMISSION_DENIED",
};

/** The error code for a failed file operation, given the name of its errno. */
export function errorCodeOfErrno(errno: string): ErrorCodeName {
  return CODE_BY_ERRNO[errno] ?? "IO_FAILED";
}

/** An ErrorDetail as plain values, holding only what is known. errors.proto says what each one means. */
export interface ErrorFacts {
  executionId?: string;
  started?: StartedName;
  field?: string;
  limit?: string;
  limitValue?: number;
  step?: StartStepName;
  errno?: string;
  path?: string;
  capability?: string;
}

export function toErrorDetail(code: ErrorCodeName, facts: ErrorFacts): ErrorDetail {
  return create(ErrorDetailSchema, {
    ...facts,
    code: errorCodes.value(code),
    started: startedStates.value(facts.started),
    step: startSteps.value(facts.step),
    limitValue: facts.limitValue === undefined ? undefined : BigInt(facts.limitValue),
  });
}

export function fromErrorDetail(detail: ErrorDetail): ErrorFacts {
  const facts: ErrorFacts = {
    executionId: detail.executionId,
    started: detail.started ? (startedStates.name(detail.started) ?? "unknown") : undefined,
    field: detail.field,
    limit: detail.limit,
    limitValue: detail.limitValue === undefined ? undefined : Number(detail.limitValue),
    step: startSteps.name(detail.step),
    errno: detail.errno,
    path: detail.path,
    capability: detail.capability,
  };
  return Object.fromEntries(Object.entries(facts).filter(([, value]) => value !== undefined && value !== ""));
}
