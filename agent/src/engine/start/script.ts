import { randomUUID } from "node:crypto";
import { chownSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Credentials } from "@guestwire/linux";
import { messageOf } from "../../fault.ts";
import { log } from "../../log.ts";

export function newScriptPath(directory: string): string {
  return join(directory, `guestwire-script-${randomUUID()}`);
}

export function storeScript(path: string, script: Uint8Array, owner: Credentials | undefined): void {
  writeFileSync(path, script, { flag: "wx", mode: 0o600 });
  if (owner) chownSync(path, owner.uid, owner.gid);
}

export function removeScript(path: string): void {
  try {
    rmSync(path, { force: true });
  } catch (error) {
    log("warn", "script-not-removed", { path, error: messageOf(error) });
  }
}
