import { spawn } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { resolve } from "node:path";

/** The removal is tried twice, since a program that is being killed at the same moment may still create a file. */
const REMOVE_LATER = 'read -r _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }';

export interface TemporaryFolder {
  path: string;
  remove(): Promise<void>;
}

/**
 * Makes a private folder whose path starts with `prefix`, and which does not outlive this process. A shell removes it
 * when a pipe from this process closes, which also happens after SIGKILL. The shell has a session of its own, so Ctrl-C
 * does not reach it.
 */
export function makeTemporaryFolder(prefix: string): TemporaryFolder {
  const path = mkdtempSync(resolve(prefix));
  const remover = spawn("/bin/sh", ["-c", REMOVE_LATER, "guestwire", path], {
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  const closed = new Promise((done) => remover.on("error", done).on("close", done));
  const remove = async (): Promise<void> => {
    remover.stdin.destroy();
    await closed;
    // In case the shell could not be started.
    await rm(path, { recursive: true, force: true }).catch(() => {});
  };
  return { path, remove };
}
