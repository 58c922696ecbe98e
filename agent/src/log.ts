export const LOG_LEVELS = ["debug", "info", "warn", "error"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** Log lines are dropped while more than this is waiting to be written to stderr. */
const MAX_BACKLOG_BYTES = 1024 * 1024;

let threshold = 1;

export function setLogLevel(level: LogLevel): void {
  threshold = LOG_LEVELS.indexOf(level);
  // The agent keeps running if the reader of its stderr goes away.
  process.stderr.on("error", () => {});
}

/** Writes one line of JSON. Arguments, environment values, scripts, keys and tokens never go into `fields`. */
export function log(level: LogLevel, event: string, fields: Record<string, unknown> = {}): void {
  if (LOG_LEVELS.indexOf(level) < threshold || process.stderr.writableLength > MAX_BACKLOG_BYTES) return;
  process.stderr.write(`${JSON.stringify({ time: isoTime(new Date()), level, event, ...fields })}\n`);
}

/** The same result as `toISOString`, whose first use would load the time zone data and cost a MiB of memory. */
export function isoTime(date: Date): string {
  const pad = (value: number, digits = 2): string => String(value).padStart(digits, "0");
  const day = `${date.getUTCFullYear()}-${pad(date.getUTCMonth() + 1)}-${pad(date.getUTCDate())}`;
  const time = `${pad(date.getUTCHours())}:${pad(date.getUTCMinutes())}:${pad(date.getUTCSeconds())}`;
  return `${day}T${time}.${pad(date.getUTCMilliseconds(), 3)}Z`;
}
