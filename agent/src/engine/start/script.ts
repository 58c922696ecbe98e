import { randomUUID } from "node:crypto";
import { closeSync, fchownSync, openSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Credentials, OsString } from "@guestwire/linux";
import { messageOf } from "../../fault.ts";
import { log } from "../../log.ts";
import type { StartRequest } from "./request.ts";
import { oversizedShellText } from "./shell-text.ts";

const SCRIPT_PREFIX = "guestwire-script-";

/**
 * The content that a start must write to a private file: its script, its session's code, or shell text that is too long
 * for an argument.
 */
export function scriptContent(request: StartRequest): OsString | undefined {
  return request.script ?? request.sessionCode ?? oversizedShellText(request);
}

export function newScriptPath(directory: string): string {
  return join(directory, SCRIPT_PREFIX + randomUUID());
}

export function isScriptPath(path: string): boolean {
  return new RegExp(`/${SCRIPT_PREFIX}[^/]+$`).test(path);
}

export function storeScript(path: string, prefix: string, script: OsString, owner: Credentials | undefined): void {
  const fd = openSync(path, "wx", 0o600);
  try {
    writeFileSync(fd, prefix);
    writeFileSync(fd, script);
    if (owner) fchownSync(fd, owner.uid, owner.gid);
  } finally {
    closeSync(fd);
  }
}

export function removeScript(path: string): void {
  try {
    rmSync(path, { force: true });
  } catch (error) {
    log("warn", "script-not-removed", { path, error: messageOf(error) });
  }
}
