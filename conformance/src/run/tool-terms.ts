const SIGNAL_CODES_FROM = 128;

/**
 * What a case wants, in the terms of a tool that is not a backend of the protocol. Such a tool has no record, and it may
 * report a signal as a shell does. The cases on telling signals from codes need "exit-signal", so they do not get here.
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
