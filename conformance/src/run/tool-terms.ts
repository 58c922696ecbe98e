const SIGNAL_CODES_FROM = 128;

/**
 * Adapts a case's expected value to a tool that does not speak the protocol. Such a tool has no record, so `record` is
 * dropped. If it reports a signal as a shell does, an expected signal becomes the exit code 128 + n. Cases that check
 * the difference between signals and codes need "exit-signal", so this cannot weaken them.
 */
export function inToolTerms<T>(wanted: T, offers: ReadonlySet<string>): T {
  if (offers.has("protocol") || !isPlainObject(wanted)) return wanted;
  if (typeof wanted.signal === "number" && !offers.has("exit-signal")) {
    return { code: SIGNAL_CODES_FROM + wanted.signal } as T;
  }
  const fields = Object.entries(wanted).filter(([name]) => name !== "record");
  return Object.fromEntries(fields.map(([name, value]) => [name, inToolTerms(value, offers)])) as T;
}

function isPlainObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}
