import { describeRunning, markOf } from "./mark.mjs";

/**
 * Throws unless `pid` is a process that this one started, directly or not, or one that has ended. To `kill`, 0 means
 * every process of the runner's group and -1 every process of the user, and `Number("")` is 0.
 */
export function checkSignalTarget(pid: number): void {
  if (!Number.isInteger(pid) || pid <= 1 || pid === process.pid) {
    throw new Error(`refusing to signal ${pid}: it is not the pid of a process that a test started`);
  }
  if (markOf(pid) !== markOf(process.pid) && describeRunning(pid)) {
    throw new Error(`refusing to signal ${pid}: these tests did not start that process`);
  }
}

/** Signals a process that a test knows only by its number, such as one read from a file. */
export function signalPid(pid: number | string, signal: NodeJS.Signals): void {
  checkSignalTarget(Number(pid));
  process.kill(Number(pid), signal);
}
