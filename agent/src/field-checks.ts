// Checks of the fields that many kinds of request share. Each throws INVALID_ARGUMENT and names the field.
import type { OsString } from "@guestwire/linux";
import { EXECUTION_ID_PATTERN, type LimitName, type LimitValues } from "@guestwire/protocol";
import { Fault, invalid, limitFacts, quote } from "./fault.ts";

const MAX_KEY_BYTES = 128;
/** PATH_MAX, without the terminating NUL. */
export const MAX_PATH_BYTES = 4095;

export function checkId(id: string, field = "id"): void {
  if (EXECUTION_ID_PATTERN.test(id)) return;
  throw invalid(
    field,
    `${quote(id)} must be 1 to 128 letters, digits, "_", "." or "-", and begin with a letter or digit`,
  );
}

export function checkKey(field: string, key: string): void {
  if (Buffer.byteLength(key) > MAX_KEY_BYTES) throw invalid(field, `is longer than ${MAX_KEY_BYTES} bytes`);
}

export function checkRange(field: string, value: number | undefined, min: number, max: number): void {
  if (value !== undefined && !(value >= min && value <= max))
    throw invalid(field, `is ${value}: give ${min} to ${max}`);
}

/** `unit` follows the value in the message, and may carry a remedy after a semicolon. */
export function checkLimit(
  field: string,
  value: number | undefined,
  limits: LimitValues,
  name: LimitName,
  unit: string,
): void {
  if (value === undefined || value <= limits[name]) return;
  const facts = limitFacts(name, limits[name]);
  const [what, remedy = " ask for less"] = unit.split(";");
  const message = `${field} has ${value} ${what}, and ${facts.limit} is ${facts.limitValue}:${remedy}`;
  throw new Fault("INVALID_ARGUMENT", message, { field, ...facts });
}

export function checkDirectory(field: string, path: OsString): void {
  checkText(field, path, MAX_PATH_BYTES);
  if (path[0] !== (typeof path === "string" ? "/" : 0x2f))
    throw invalid(field, `${quote(path)} is relative: give an absolute path`);
}

/** Refuses a text that holds a NUL byte or is too long, and returns its length in bytes. */
export function checkText(field: string, text: OsString, maxBytes = Infinity): number {
  if (typeof text === "string" ? text.includes("\0") : text.includes(0))
    throw invalid(field, "holds a NUL byte, which Linux cannot pass on");
  const bytes = Buffer.byteLength(text);
  if (bytes > maxBytes) throw invalid(field, `has ${bytes} bytes: give ${maxBytes} at most`);
  return bytes;
}
