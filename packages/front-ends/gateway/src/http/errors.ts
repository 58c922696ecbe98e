// The one place where a failure becomes an HTTP answer.
import { VMError } from "@guestwire/client";
import type { ErrorCodeName } from "@guestwire/protocol";
import { z } from "@hono/zod-openapi";
import { HTTPException } from "hono/http-exception";
import { ErrorCode, protocolCode } from "../execs/record.ts";
import { log } from "../log.ts";

export const ErrorBody = z
  .object({
    code: ErrorCode,
    message: z.string(),
    hint: z.string().optional().describe("For DISABLED, how to get the verb"),
    detail: z.record(z.string(), z.unknown()).describe("What is known of: field, limit, errno, path, started"),
  })
  .openapi("Error");

const HTTP_STATUS: Record<ErrorCodeName, number> = {
  INVALID_ARGUMENT: 400,
  UNAUTHENTICATED: 401,
  DISABLED: 403,
  PERMISSION_DENIED: 403,
  NOT_FOUND: 404,
  ALREADY_EXISTS: 409,
  ALREADY_ATTACHED: 409,
  INVALID_STATE: 409,
  ABORTED: 409,
  EXPIRED: 410,
  START_FAILED: 422,
  IO_FAILED: 422,
  QUOTA_EXCEEDED: 429,
  INTERNAL: 500,
  UNSUPPORTED: 501,
  PROTOCOL_ERROR: 502,
  INTERRUPTED: 502,
  UNAVAILABLE: 503,
  TIMED_OUT: 504,
};
const DISABLED_HINT = "GET /v1/guests/NAME/health lists the verbs in force; the agent's --disable flag turns them off";

export function asVMError(error: unknown): VMError {
  if (error instanceof VMError) return error;
  if (error instanceof HTTPException && error.status < 500) return new VMError("INVALID_ARGUMENT", error.message);
  log("error", "request-failed", { message: String(error) });
  return new VMError("INTERNAL", "the gateway failed: its log says why");
}

export function errorAnswer(error: unknown): { status: number; body: z.infer<typeof ErrorBody> } {
  const failure = asVMError(error);
  const { message, detail } = failure;
  const code = protocolCode(failure.code);
  const { result: _output, ...facts } = detail;
  const hint = code === "DISABLED" ? DISABLED_HINT : undefined;
  return {
    status: facts.limit === "body_bytes" ? 413 : HTTP_STATUS[code],
    body: { code, message, hint, detail: facts },
  };
}

/** Throws an INVALID_ARGUMENT error for the first problem that a schema found. */
export function refuseInvalid({ issues: [issue] }: z.ZodError): never {
  const field = issue?.path.join(".") || undefined;
  throw new VMError("INVALID_ARGUMENT", `${field ?? "the request"}: ${issue?.message}`, { field });
}
