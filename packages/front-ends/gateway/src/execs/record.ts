// The schemas of a request to start an execution and of the record that callers get, and their conversions to and from
// the client's types.
import type { ErrorCode as ClientErrorCode, ExecutionRecord } from "@guestwire/client";
import { DEFAULT_LIMITS, ENV_NAME_PATTERN, type ErrorCodeName, errorCodes, statuses } from "@guestwire/protocol";
import { z } from "@hono/zod-openapi";
import { namesAreDistinct } from "./environment.ts";
import { Limits, toResourceLimits } from "./limits.ts";

/** JSON can spell half of a surrogate pair, which has no UTF-8 form and would reach the guest as U+FFFD. */
export const Text = z.string().refine((text) => !/\p{Surrogate}/u.test(text), "must not hold a lone surrogate");
const Argument = Text.regex(/^[^\0]*$/, "must not hold a NUL");
const Environment = z.record(z.string().regex(ENV_NAME_PATTERN), Argument);
const Cells = z.int().min(1).max(65_535);

const Labels = z.record(Text.min(1), Text).describe("The caller's own names and values, to find it by");

export const Argv = z.array(Argument).min(1).describe("The program and its arguments, which reach it unchanged");
export const ShellCommand = Argument.min(1)
  // A shell would read the whole text as one comment, run nothing, and report success.
  .refine(
    (text) => !/^#[^\n]*\r[^\r\n]/.test(text),
    "ends its lines with CR alone, which a shell does not take for a line end: use LF",
  )
  .describe("Run as `/bin/sh -lc command`");
export const TerminalSize = z.strictObject({ cols: Cells, rows: Cells });
export const Status = z.enum(statuses.all).openapi("Status");
/** Adds "unknown", for a status of a newer agent that this gateway has no name for. */
export const ReportedStatus = z.enum([...statuses.all, "unknown"]).openapi("ReportedStatus");
export const ErrorCode = z.enum(errorCodes.all).openapi("ErrorCode");

/**
 * COMMAND_FAILED is the client's only code that the protocol lacks. It comes from `check()`, which the gateway never
 * calls.
 */
export function protocolCode(code: ClientErrorCode): ErrorCodeName {
  return code === "COMMAND_FAILED" ? "INTERNAL" : code;
}

/**
 * The fields for variables, in a request or in a guest's entry. The two mask `env` differently; `envMasking` says how.
 */
export function variableFields(envMasking: string) {
  return {
    env: Environment.optional().describe(`${envMasking}, except under well-known names such as PATH`),
    secretEnv: Environment.optional().describe("Always masked"),
    plainEnv: Environment.optional().describe("Never masked"),
  };
}
export const NAME_GIVEN_TWICE = "a name may be in only one of env, secretEnv and plainEnv";

/** The fields that durable and one-shot requests share. */
export const RUN_FIELDS = {
  cwd: Argument.startsWith("/").optional().describe("Default: the guest's workspace"),
  ...variableFields("Masked in what is stored"),
  user: Text.min(1).optional().describe("A name or uid, with an optional :group"),
  timeoutMs: z
    .int()
    .min(1)
    .max(DEFAULT_LIMITS.maxTimeoutMs)
    .nullable()
    .default(DEFAULT_LIMITS.execTimeoutMs)
    .describe("Null is no deadline"),
  limits: Limits.optional(),
  labels: Labels.optional(),
};

export const StartRequest = z
  .strictObject({
    argv: Argv.optional().describe("With a terminal, the default is the user's login shell"),
    command: ShellCommand.optional(),
    ...RUN_FIELDS,
    stdin: z.union([z.boolean(), Text]).default(false).describe("True keeps it open; text is all of it"),
    terminal: z.union([z.boolean(), TerminalSize]).default(false).describe("True is 80 by 24"),
  })
  .refine(({ argv, command, terminal }) => argv || command || terminal, {
    path: ["argv"],
    message: "is needed without a command or a terminal",
  })
  .refine(({ argv, command }) => !(argv && command), "give either argv or command")
  .refine(namesAreDistinct, NAME_GIVEN_TWICE)
  .openapi("StartRequest");
export type StartRequest = z.infer<typeof StartRequest>;

export const Ending = z.object({
  status: ReportedStatus,
  exitCode: z.int().nullable(),
  signal: z.string().nullable().describe("The name of the signal that ended it. A real-time signal has none"),
  signalNumber: z.int().nullable(),
  cause: z.string().nullable().describe("What first made the guest stop it"),
  durationMs: z.number().nullable(),
  truncated: z.boolean().describe("Some output is missing, or may be"),
  masked: z.boolean().describe("A variable's value was replaced by asterisks, in the output or in the record"),
  outputLeftOpen: z.boolean().describe("Children ran on. What they print later is only in the guest's own log"),
  filterLeftRunning: z.boolean().describe("One of those children reads a pipe, and may be holding output back"),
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
    timeoutMs: z.int().nullable(),
    limits: Limits,
    labels: Labels,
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

export function endingOf(record: ExecutionRecord): Omit<Ending, "masked"> {
  const { status, exit, cause, usage, failure, outputLeftOpen, filterLeftRunning } = record;
  return {
    status,
    exitCode: exit?.kind === "exited" ? exit.code : null,
    signal: exit?.kind === "signaled" ? exit.signal : null,
    signalNumber: exit?.kind === "signaled" ? exit.signalNumber : null,
    cause,
    durationMs: usage?.wallMs ?? null,
    // Unless output was left open, the guest's `truncated` refers to a gap that some other reader had. A gap of the
    // gateway's own is recorded with the stored log.
    truncated: status === "interrupted" || (record.truncated && outputLeftOpen),
    outputLeftOpen,
    filterLeftRunning,
    failure: failure && { code: failure.code, message: failure.message },
  };
}

/** The client's options for a request's program and deadline. With neither argv nor command, that is the login shell. */
export function programOf({
  argv = [],
  command: line,
  timeoutMs,
}: Pick<StartRequest, "argv" | "command" | "timeoutMs">) {
  const [command = "", ...args] = line === undefined ? argv : ["/bin/sh", "-lc", line];
  return { command, args, shellText: line !== undefined, timeoutMs: timeoutMs ?? Number.POSITIVE_INFINITY };
}

/** The client's options for the other `RUN_FIELDS`. The variables are left out: `mergeEnvironment` handles them. */
export function settingsOf({ cwd, user, limits, labels }: Pick<StartRequest, "cwd" | "user" | "limits" | "labels">) {
  return { cwd, user, labels, limits: limits && toResourceLimits(limits) };
}

/** The program and arguments that the request names. Empty for the login shell, which only the guest knows. */
export function argvOf(request: StartRequest): string[] {
  const { command, args } = programOf(request);
  return command === "" && !request.argv ? [] : [command, ...args];
}
