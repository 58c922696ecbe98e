/** Writes one line of JSON on stderr. No field may hold a token or an environment value. */
export function log(level: "info" | "warn" | "error", event: string, fields: object = {}): void {
  process.stderr.write(`${JSON.stringify({ time: new Date().toISOString(), level, event, ...fields })}\n`);
}
