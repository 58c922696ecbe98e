// Finding and stopping processes takes descriptors, and is the very thing that gives others back. So a few are kept.
import { closeSync, openSync } from "node:fs";
import { errnoOf } from "../fault.ts";

/** A pidfd, and a file in /proc. */
const WANTED = 2;
const spares: number[] = [];

export function keepSpareDescriptors(): void {
  try {
    while (spares.length < WANTED) spares.push(openSync("/", "r"));
  } catch {
    // Another thread took the place. The next use tries again.
  }
}

/** Runs `action`, and again in the spares' places if the agent is out of descriptors. It must close what it opens. */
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
