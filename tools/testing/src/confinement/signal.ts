import { describeRunning, markOf } from "./mark.mjs";

/**
 * Throws unless `pid` belongs to these tests or has ended. This guards against a badly parsed pid: `Number("")` is 0,
 * and `kill` takes 0 for the runner's whole process group and -1 for all of the user's processes.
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
