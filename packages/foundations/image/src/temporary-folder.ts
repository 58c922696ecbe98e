import { spawn } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { resolve } from "node:path";

/** A program that is being killed at the same moment may put a file back once. */
const REMOVE_LATER = 'read -r _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }';

export interface TemporaryFolder {
  path: string;
  remove(): Promise<void>;
}

/**
 * A private folder whose path starts with `prefix`, and which does not outlive this process. A shell removes it when a
 * pipe from here closes, as it does after SIGKILL too. The shell has a session of its own, which Ctrl-C does not reach.
 */
export function makeTemporaryFolder(prefix: string): TemporaryFolder {
  const path = mkdtempSync(resolve(prefix));
  const janitor = spawn("/bin/sh", ["-c", REMOVE_LATER, "guestwire", path], {
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  const closed = new Promise((done) => janitor.on("error", done).on("close", done));
  const remove = async (): Promise<void> => {
    janitor.stdin.destroy();
    await closed;
    // The shell may not have started.
    await rm(path, { recursive: true, force: true }).catch(() => {});
  };
  return { path, remove };
}
