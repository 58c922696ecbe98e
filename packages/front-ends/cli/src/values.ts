// Parsers for option values, in the shape that commander calls.
import { InvalidArgumentError } from "commander";

const DURATION_UNITS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const NUMBER = String.raw`(\d+(?:\.\d+)?|\.\d+)`;

/** Milliseconds, from `500ms`, `30s`, `5m`, `1h30m` or `1d`. A bare number is seconds. */
export function parseDuration(text: string): number {
  const spelled = /\d$/.test(text) && !/[a-z]/.test(text) ? `${text}s` : text;
  const parts = [...spelled.matchAll(new RegExp(`${NUMBER}(ms|[smhd])`, "g"))];
  const ms = Math.round(parts.reduce((sum, [, n, unit]) => sum + Number(n) * (DURATION_UNITS[unit ?? ""] ?? 0), 0));
  if (parts.length === 0 || parts.map(([part]) => part).join("") !== spelled || !Number.isSafeInteger(ms)) {
    throw new InvalidArgumentError("Give a duration such as 500ms, 30s, 5m or 1h30m; a bare number is seconds.");
  }
  return ms;
}

/** A duration, or Infinity for `none`, `inf`, `infinite` or `infinity`. */
export function parseTimeLimit(text: string): number {
  return /^(none|inf|infinite|infinity)$/i.test(text) ? Number.POSITIVE_INFINITY : parseDuration(text);
}

/** Bytes, from `4096`, `64K`, `256M`, `1.5GiB` and the like. Every unit is a power of 1,024. */
export function parseSize(text: string): number {
  const match = new RegExp(`^${NUMBER}(?:([kmgt])(?:i?b)?|b)?$`, "i").exec(text);
  const bytes = Math.round(Number(match?.[1]) * 1024 ** " kmgt".indexOf(match?.[2]?.toLowerCase() ?? " "));
  if (!Number.isSafeInteger(bytes)) {
    throw new InvalidArgumentError("Give a size such as 64K, 256M or 2G; a bare number is bytes.");
  }
  return bytes;
}

/** A whole number, 0 or more. */
export function parseCount(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError("Give a whole number.");
  return Number(text);
}

/** A number, 0 or more, that may have a fraction. */
export function parseDecimal(text: string): number {
  if (!new RegExp(`^${NUMBER}$`).test(text) || Number(text) > Number.MAX_SAFE_INTEGER)
    throw new InvalidArgumentError("Give a number such as 2 or 0.5.");
  return Number(text);
}

/** Adds a value to those that earlier uses of the option gave. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

/** Adds `KEY=value` to those that earlier uses of the option gave. */
export function collectPair(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const at = text.indexOf("=");
  if (at < 1) throw new InvalidArgumentError("Give it as KEY=value.");
  return { ...earlier, [text.slice(0, at)]: text.slice(at + 1) };
}
