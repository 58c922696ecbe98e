// Finding and stopping processes needs file descriptors, and is also how an agent that has run out of them gets some
// back. So a few descriptors are kept open, to be closed when that work meets EMFILE.
import { closeSync, openSync } from "node:fs";
import { errnoOf } from "../fault.ts";

/** Enough for a pidfd and one file in /proc. */
const WANTED = 2;
const spares: number[] = [];

export function keepSpareDescriptors(): void {
  try {
    while (spares.length < WANTED) spares.push(openSync("/", "r"));
  } catch {
    // Another thread has taken the free descriptor. The next shortage tries again.
  }
}

/**
 * Runs `action`. If that fails with EMFILE, closes the spares and runs it again. `action` must close whatever it opens.
 */
export function withSpareDescriptors<T>(action: () => T): T {
  try {
    return action();
  } catch (error) {
    if (errnoOf(error) !== "EMFILE") throw error;
  }
  for (const fd of spares.splice(0)) closeSync(fd);
  try {
    return action();
  } finally {
    keepSpareDescriptors();
  }
}
