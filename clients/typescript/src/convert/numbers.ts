import { brokenReply, invalid } from "../error.ts";

export const MAX_UINT32 = 2 ** 32 - 1;

/** Checks a caller's whole number, which protobuf would otherwise refuse without naming the option. */
export function whole<T extends number | undefined>(field: string, value: T, max = MAX_UINT32): T {
  if (value === undefined || (Number.isInteger(value) && value >= 0 && value <= max)) return value;
  throw invalid(field, `is ${String(value)}: give a whole number from 0 to ${max}`);
}

export function whole64(field: string, value: number | undefined): bigint | undefined {
  return value === undefined ? undefined : BigInt(whole(field, value, Number.MAX_SAFE_INTEGER));
}

export function duration(field: string, ms: number | undefined): number | undefined {
  if (ms === undefined || (typeof ms === "number" && ms >= 0)) return ms;
  throw invalid(field, `is ${String(ms)}: give milliseconds, 0 or more`);
}

/** Checks a duration and rounds it up, since the protocol carries whole milliseconds. */
export function wholeMs(field: string, ms: number | undefined): number | undefined {
  const checked = duration(field, ms);
  return checked === undefined ? undefined : whole(field, Math.ceil(checked));
}

/** Converts a 64-bit count from the backend. A JavaScript number is exact up to 8 PiB, so more is a protocol error. */
export function count(value: bigint): number {
  if (value > Number.MAX_SAFE_INTEGER) throw brokenReply(`it sent a count of ${value}`);
  return Number(value);
}
