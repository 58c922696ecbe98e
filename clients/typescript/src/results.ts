// Turns a finished command into what its caller gets: a result, or an error that says why there is none.
import type { Program, Script } from "./api/options.ts";
import type { Cut, ExecResult, ExecutionRecord, PartialResult, ProcessExit } from "./api/records.ts";
import { errorOfNoExit } from "./convert/records.ts";
import { shellLineOf } from "./convert/requests.ts";
import { decodeText } from "./convert/text.ts";
import { VMError } from "./error.ts";

const TITLE_CHARS = 200;
const TAIL_BYTES = 1024;

export type ResultFields = Omit<PartialResult, "stdoutText" | "stderrText">;

/** The caller's settings that decide whether an ending is a result or an error, and how an error is worded. */
export interface Expectation {
  title: string;
  maxOutputBytes: number;
  mayTruncate: boolean;
}

// These getters are not enumerable, so comparing, cloning or serialising a result sees only its plain fields.
const TEXTS: PropertyDescriptorMap & ThisType<ResultFields> = {
  stdoutText: {
    get() {
      return textOf(this.stdout, this.stdoutCut);
    },
  },
  stderrText: {
    get() {
      return textOf(this.stderr, this.stderrCut);
    },
  },
};

export function partialResult(fields: ResultFields): PartialResult {
  return Object.defineProperties(fields, TEXTS) as PartialResult;
}

/** Returns the result of a program that ended by itself, and throws for any other ending. */
export function resultOrThrow(result: PartialResult, expectation: Expectation): ExecResult {
  const { record, exit } = result;
  const { title, mayTruncate } = expectation;
  const detail = { executionId: record.id, started: "yes", result } as const;
  if (record.status === "exited" && exit) {
    if (mayTruncate || !result.truncated) return withVerdict(result, exit, title);
    throw new VMError("EXPIRED", `${title} has ended, but the backend no longer has all of its output`, detail);
  }
  if (record.status === "timed_out") {
    const why = record.cause === "expiry" ? "the agent's expiry" : "its deadline; raise timeoutMs if it needs longer";
    throw new VMError("TIMED_OUT", `${title} was stopped at ${why}`, detail);
  }
  if (record.cause === "output_limit") throw overflowError(result, expectation);
  if (record.status === "cancelled") {
    throw new VMError("ABORTED", `${title} was stopped (cause: ${record.cause ?? "cancel"})`, detail);
  }
  const error = errorOfNoExit(record);
  throw new VMError(error.code, error.message, { ...error.detail, result });
}

export function overflowError(result: PartialResult, { title, maxOutputBytes }: Expectation): VMError {
  const remedy = 'raise maxOutputBytes, set onOverflow to "truncate", or use spawn';
  const message = `${title} was stopped because its output did not fit in ${maxOutputBytes} bytes: ${remedy}`;
  return new VMError("QUOTA_EXCEEDED", message, {
    executionId: result.record.id,
    started: "yes",
    result,
    maxOutputBytes,
  });
}

/**
 * Names a program in error messages: by its shell line, or else by its command. The arguments are left out, since they
 * may be secret.
 */
export function titleOf(program: Partial<Program & Script>): string {
  const named = shellLineOf(program) ?? (program.script === undefined ? program.command : undefined);
  if (named === undefined) return "the script";
  return quote(typeof named === "string" ? named.slice(0, TITLE_CHARS) : decodeText(named.subarray(0, TITLE_CHARS)));
}

/** Like `titleOf`, for an execution of which only the record is available. */
export function titleOfRecord({ name, session, command, args }: ExecutionRecord): string {
  const isShellLine =
    session !== null || (/(^|\/)\w*sh$/.test(command) && args.length === 2 && /^-l?c$/.test(args[0] ?? ""));
  return quote((name ?? (isShellLine ? args.at(-1) : undefined) ?? command).slice(0, TITLE_CHARS));
}

export function describeExit(exit: ProcessExit): string {
  if (exit.kind === "exited") return `exited with code ${exit.code}`;
  return `was ended by ${exit.signal ?? `signal ${exit.signalNumber}`}`;
}

/** Returns the end of some output, quoted for an error message, or "" if there is no output. */
export function quoteTail(output: Uint8Array): string {
  const text = decodeText(output.subarray(-TAIL_BYTES)).trim();
  if (text === "") return "";
  return quote(output.length > TAIL_BYTES ? `…${text.replace(/^\ufffd+/, "")}` : text);
}

/** Quotes text and escapes control characters, since the guest chooses the text and a terminal may display it. */
function quote(text: string): string {
  const escaped = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(text).replace(/[\p{Cc}\p{Bidi_Control}]/gu, escaped);
}

function withVerdict(result: PartialResult, exit: ProcessExit, title: string): ExecResult {
  const ok = exit.kind === "exited" && exit.code === 0;
  const check = (): PartialResult => {
    if (ok) return result;
    // Test runners and compilers often report on stdout alone.
    const tail = quoteTail(result.stderr) || quoteTail(result.stdout);
    const message = `${title} ${describeExit(exit)}${tail && `: ${tail}`}`;
    throw new VMError("COMMAND_FAILED", message, { executionId: result.record.id, started: "yes", result });
  };
  return Object.defineProperties(result, { ok: { value: ok }, check: { value: check } }) as ExecResult;
}

/** Decodes the two sides of a cut separately, so that two partial characters cannot combine into a false one. */
function textOf(bytes: Uint8Array, cut: Cut | null): string {
  return cut ? decodeText(bytes.subarray(0, cut.offset)) + decodeText(bytes.subarray(cut.offset)) : decodeText(bytes);
}
