import { mkdirSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout } from "node:timers/promises";
import { report } from "./step.mjs";

const MAX_WAIT_MS = 30 * 60_000;

/**
 * Lets one process at a time do `work`, since both ends of a pipeline may be `npm start`. The lock is a symbolic link
 * to the holder's pid: it appears whole or not at all, and one whose holder has died is taken over.
 * @param {string} path
 * @param {() => Promise<void>} work
 */
export async function withLock(path, work) {
  mkdirSync(dirname(path), { recursive: true });
  const deadline = performance.now() + MAX_WAIT_MS;
  for (let turn = 0; !take(path); turn++) {
    if (turn === 1) report("waiting for another set-up in this checkout");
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
function take(path) {
  const failure = errnoOf(() => symlinkSync(String(process.pid), path), ["EEXIST"]);
  if (failure === undefined) return true;
  const holder = errnoOf(() => process.kill(Number(readlinkSync(path)), 0), ["ESRCH", "EPERM", "ENOENT"]);
  if (holder === "ESRCH") rmSync(path, { force: true });
  return false;
}

/**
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
