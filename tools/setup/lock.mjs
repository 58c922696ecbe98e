import { mkdirSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout } from "node:timers/promises";
import { report } from "./step.mjs";

const MAX_WAIT_MS = 30 * 60_000;

/**
 * Lets one process at a time do `work`. Set-up needs this because both ends of a shell pipeline may be `npm start`.
 * The lock is a symbolic link whose target is the holder's pid, so one system call both takes the lock and names its
 * holder. A lock whose holder has died is removed.
 * @param {string} path
 * @param {() => Promise<void>} work
 */
export async function withLock(path, work) {
  mkdirSync(dirname(path), { recursive: true });
  const deadline = performance.now() + MAX_WAIT_MS;
  for (let attempt = 0; !tryLock(path); attempt++) {
    if (attempt === 1) report("waiting for another set-up in this checkout");
    if (performance.now() > deadline) throw new Error(`another set-up has not finished: end it, or remove ${path}`);
    await setTimeout(100);
  }
  try {
    await work();
  } finally {
    rmSync(path, { force: true });
  }
}

/** @param {string} path */
function tryLock(path) {
  const failure = errnoOf(() => symlinkSync(String(process.pid), path), ["EEXIST"]);
  if (failure === undefined) return true;
  const probe = errnoOf(() => process.kill(Number(readlinkSync(path)), 0), ["ESRCH", "EPERM", "ENOENT"]);
  if (probe === "ESRCH") rmSync(path, { force: true });
  return false;
}

/**
 * Returns the errno with which `call` failed, or undefined if it succeeded. An unexpected errno is thrown.
 * @param {() => unknown} call
 * @param {string[]} expected
 */
function errnoOf(call, expected) {
  try {
    call();
    return undefined;
  } catch (error) {
    const { code = "" } = /** @type {NodeJS.ErrnoException} */ (error);
    if (expected.includes(code)) return code;
    throw error;
  }
}
