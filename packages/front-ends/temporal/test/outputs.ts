import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";

/** What `seq from to` prints. */
export function seq(from: number, to: number): string {
  return Array.from({ length: to - from + 1 }, (_, index) => `${from + index}\n`).join("");
}

/** A short digest of a text, so that a failed comparison does not print the whole text. */
export function digest(content: string | Uint8Array): string {
  return `${Buffer.byteLength(content)} bytes, ${createHash("sha256").update(content).digest("hex")}`;
}

/** The digests of an execution's stdout and stderr in a folder sink. */
export function stored(logs: string, id: string): string[] {
  return ["stdout", "stderr"].map((stream) => digest(readFileSync(join(logs, `${id}.${stream}`))));
}
