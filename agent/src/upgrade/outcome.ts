// The agent reports the outcome of a switch as one line in a file, which a shell script can also check.
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { type Outcome, RELOAD } from "@guestwire/protocol/bundle";
import { errnoOf, messageOf } from "../fault.ts";

export function writeOutcome(path: string, { switched, message }: Outcome): void {
  writeFileSync(`${path}.new`, `${switched ? RELOAD.switched : "failed"}: ${message}\n`);
  renameSync(`${path}.new`, path);
}

export function readOutcome(path: string): Outcome | undefined {
  if (!existsSync(path)) return undefined;
  const line = readFileSync(path, "utf8").trim();
  return { switched: line.startsWith(RELOAD.switched), message: line.slice(line.indexOf(" ") + 1) };
}

export function reasonOf(error: unknown, home: string): string {
  const isFull = errnoOf(error) === "ENOSPC" || errnoOf(error) === "EDQUOT";
  return isFull ? `the disk of ${home} has no room for a second bundle: free some, and try again` : messageOf(error);
}
