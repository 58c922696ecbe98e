// Random values that differ between clones of a guest. A snapshot copies the state of Node's generator and of the
// kernel's, so both would give every clone the same bytes. No two clones ask at the same nanosecond, so the time is
// mixed in at every use.
import { hash, randomBytes } from "node:crypto";

let pool = randomBytes(32).toString("hex");

/** Makes every later value depend on `bytes`. */
export function addEntropy(bytes: Buffer): void {
  pool = hash("sha256", `${pool} ${bytes.toString("hex")}`);
}

/** Returns this many random hexadecimal digits, 64 at most. */
export function freshHex(digits: number): string {
  pool = hash("sha256", `${pool} at ${process.hrtime.bigint()}`);
  return hash("sha256", `value of ${pool}`).slice(0, digits);
}

/** Returns a random UUID of version 4. */
export function freshUuid(): string {
  return freshHex(30).replace(/^(.{8})(.{4})(.{3})(.{3})/, "$1-$2-4$3-8$4-");
}
