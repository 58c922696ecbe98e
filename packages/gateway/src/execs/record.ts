// What callers send to start a durable execution, and what they are told of it.
import type { ExecutionRecord } from "@guestwire/client";
import { DEFAULT_LIMITS, ENV_NAME_PATTERN, errorCodes, statuses } from "@guestwire/protocol";
import { z } from "@hono/zod-openapi";

const Argument = z.string().regex(/^[^\0]*$/, "must not hold a NUL");
const Cells = z.int().min(1).max(65_535);

export const Argv = z.array(Argument).min(1).describe("The program and its arguments, which reach it unchanged");
export const Environment = z
  .record(z.string().regex(ENV_NAME_PATTERN), Argument)
  .describe("Values of eight bytes or more are redacted");
export const TerminalSize = z.strictObject({ cols: Cells, rows: Cells });
export const Status = z.enum(statuses.all).openapi("Status");
export const ErrorCode = z.enum(errorCodes.all).openapi("ErrorCode");

/** What every way of running a program takes. */
export const RUN_FIELDS = {
  cwd: Argument.startsWith("/").optional().describe("Default: the guest's workspace"),
  env: Environment.optional(),
  user: z.string().min(1).optional().describe("A name or uid, with an optional :group"),
  timeoutMs: z.int().min(1).max(DEFAULT_LIMITS.maxTimeoutMs).default(DEFAULT_LIMITS.execTimeoutMs),
};

export const StartRequest = z
  .strictObject({
    argv: Argv.optional().describe("With a terminal, the default is the user's login shell"),
    ...RUN_FIELDS,
    stdin: z.union([z.boolean(), z.string()]).default(false).describe("True keeps it open; text is all of it"),
    terminal: z.union([z.boolean(), TerminalSize]).default(false).describe("True is 80 by 24"),
  })
  .refine(({ argv, terminal }) => argv || terminal, { path: ["argv"], message: "is needed without a terminal" })
  .openapi("StartRequest");
export type StartRequest = z.infer<typeof StartRequest>;

export const Ending = z.object({
  status: Status,
  exitCode: z.int().nullable(),
  signal: z.string().nullable().describe("The name of the signal that ended it. A real-time signal has none"),
  signalNumber: z.int().nullable(),
  cause: z.string().nullable().describe("What first made the guest stop it"),
  durationMs: z.number().nullable(),
  truncated: z.boolean().describe("Some output is no longer kept"),
  failure: z.object({ code: ErrorCode, message: z.string() }).nullable().describe("Why it failed or was interrupted"),
});
export type Ending = z.infer<typeof Ending>;

export const ExecRecord = z
  .object({
    id: z.string(),
    guest: z.string(),
    argv: z.array(z.string()),
    cwd: z.string().nullable(),
    user: z.string().nullable(),
    envNames: z.array(z.string()),
    timeoutMs: z.int(),
    stdin: z.boolean().describe("A WebSocket's writer can send it input"),
    terminal: z.boolean(),
    pid: z.int().nullable(),
    createdAt: z.iso.datetime(),
    finishedAt: z.iso.datetime().nullable(),
    outputBytes: z.int().describe("How much output the gateway has received"),
    ...Ending.shape,
  })
  .openapi("Exec");
export type ExecRecord = z.infer<typeof ExecRecord>;

export function endingOf({ status, exit, cause, usage, failure }: ExecutionRecord): Omit<Ending, "truncated"> {
  return {
    status,
    exitCode: exit?.kind === "exited" ? exit.code : null,
    signal: exit?.kind === "signaled" ? exit.signal : null,
    signalNumber: exit?.kind === "signaled" ? exit.signalNumber : null,
    cause,
    durationMs: usage?.wallMs ?? null,
    failure: failure && { code: failure.code, message: failure.message },
  };
}
