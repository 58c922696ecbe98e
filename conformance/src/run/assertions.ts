// The assertions that cases use. Each takes `what`, a phrase that names the thing being checked, and throws a Failure
// that reports show as "what: wanted …, got …".
import { inspect, isDeepStrictEqual } from "node:util";
import { ConnectError } from "@connectrpc/connect";
import { type ErrorCodeName, ErrorDetailSchema, type ErrorFacts, RPC_STATUS } from "@guestwire/protocol";
import { BackendError, type Bytes } from "../backend/backend.ts";
import { fromRpcError } from "../backend/errors.ts";

/** Thrown when the tool under test did not do what a case wanted. */
export class Failure extends Error {
  constructor(
    readonly what: string,
    readonly wanted: string,
    readonly actual: string,
    /** The wrong value. The journal uses its identity to find the call that returned it. */
    readonly about?: unknown,
  ) {
    super(`${what}: wanted ${wanted}, got ${actual}`);
  }
}

/** The peer broke a rule of the wire format. This fails the case even if it is only noticed during the clean-up. */
export class ProtocolViolation extends Failure {}

/** A wait reached its time limit. */
export class Overdue extends Failure {}

export function fail(what: string, wanted: string, actual: string, about?: unknown): never {
  throw new Failure(what, wanted, actual, about);
}

export function equal<T>(what: string, actual: T, wanted: NoInfer<T>): void {
  if (!isDeepStrictEqual(actual, wanted)) fail(what, show(wanted), show(actual), actual);
}

/** Compares only the fields that `wanted` has, at any depth. A wanted string also matches its UTF-8 bytes. */
export function like(what: string, actual: unknown, wanted: object): void {
  const difference = differ(what, actual, wanted);
  if (difference) throw Object.assign(difference, { about: actual });
}

/** Compares bytes. A failure shows an excerpt around the first difference, and the lengths of long values. */
export function bytes(what: string, actual: Uint8Array, wanted: Bytes): void {
  const difference = differInBytes(what, Buffer.from(actual), Buffer.from(wanted));
  if (difference) throw Object.assign(difference, { about: actual });
}

export function match(what: string, actual: Bytes, wanted: RegExp): void {
  const text = Buffer.from(actual).toString();
  if (!wanted.test(text)) fail(what, `text matching ${wanted}`, show(text), actual);
}

/** Checks that a number is in a range, including both bounds. */
export function between(what: string, actual: number | bigint, least: number, most: number): void {
  if (!(actual >= least && actual <= most)) fail(what, `${least} to ${most}`, String(actual));
}

/** `what` states what should hold, and `actual` is shown if it does not. */
export function ok(what: string, holds: unknown, actual: unknown = holds): void {
  if (!holds) fail(what, "this to hold", show(actual), actual);
}

export type WantedError = ErrorFacts & { code?: ErrorCodeName; rpcStatus?: string };

/**
 * Checks that a call fails with the `wanted` error, and returns the error. The call may be of `Backend` or of a
 * generated client.
 */
export async function rejects(
  what: string,
  call: Promise<unknown>,
  wanted: ErrorCodeName | WantedError = {},
): Promise<BackendError> {
  const fields = typeof wanted === "string" ? { code: wanted } : wanted;
  const error = await call.then(
    (answer) => fail(what, `the error ${show(fields)}`, `the answer ${show(answer)}`, answer),
    fromRpcError,
  );
  if (!(error instanceof BackendError)) throw error;
  checkDetail(what, error);
  const actual = { code: error.code, rpcStatus: error.rpcStatus, ...error.facts };
  if (differ(what, actual, fields))
    fail(what, `the error ${show(fields)}`, show({ ...actual, message: error.message }), error);
  return error;
}

/**
 * Checks rule 2.1, which applies to every error: at most one ErrorDetail, and the RPC status that goes with its code.
 */
function checkDetail(what: string, error: BackendError): void {
  if (!(error.cause instanceof ConnectError)) return;
  const { length } = error.cause.findDetails(ErrorDetailSchema);
  if (length > 1) fail(`${what}, by rule 2.1`, "one ErrorDetail", String(length), error);
  const status = length === 1 && error.code && RPC_STATUS[error.code];
  if (status && status !== error.rpcStatus) {
    fail(`${what}, by rule 2.1`, `the RPC status ${status} for ${error.code}`, String(error.rpcStatus), error);
  }
}

export function show(value: unknown): string {
  if (value instanceof Uint8Array) return excerpt(Buffer.from(value), 0);
  const oneLine = { compact: true, breakLength: Infinity };
  return inspect(value, { ...oneLine, depth: 4, maxStringLength: 300, maxArrayLength: 40 }).slice(0, 1500);
}

function differ(path: string, actual: unknown, wanted: unknown): Failure | undefined {
  if (actual instanceof Uint8Array && (typeof wanted === "string" || wanted instanceof Uint8Array)) {
    return differInBytes(path, Buffer.from(actual), Buffer.from(wanted));
  }
  const comparable =
    isObject(actual) && isObject(wanted) && (!Array.isArray(wanted) || actual.length === wanted.length);
  if (!comparable) return isDeepStrictEqual(actual, wanted) ? undefined : new Failure(path, show(wanted), show(actual));
  for (const [key, value] of Object.entries(wanted)) {
    const difference = differ(`${path}.${key}`, actual[key], value);
    // When a field is missing, show the whole object, because its other fields tell what came instead.
    if (difference && actual[key] === undefined) {
      return new Failure(`${path}, which has no ${key}`, show({ [key]: value }), show(actual));
    }
    if (difference) return difference;
  }
  return undefined;
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null;
}

function differInBytes(what: string, actual: Buffer, wanted: Buffer): Failure | undefined {
  if (actual.equals(wanted)) return undefined;
  let at = 0;
  while (actual[at] === wanted[at]) at++;
  const from = at < 60 ? 0 : at - 20;
  return new Failure(what, excerpt(wanted, from), excerpt(actual, from));
}

function excerpt(data: Buffer, from: number): string {
  const part = data.subarray(from, from + 120);
  const text = inspect(part.toString("latin1"), { breakLength: Infinity });
  return part.length === data.length ? text : `${data.length} bytes, from offset ${from}: ${text}`;
}
