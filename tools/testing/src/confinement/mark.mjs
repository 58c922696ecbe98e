// A test process carries a random number, its mark, as its soft limit on file locks. Linux does not enforce that limit,
// passes it to every descendant, and shows it to any user. So the mark still identifies a process that has cleared its
// environment, left its session and lost its parent.
import { readdirSync, readFileSync } from "node:fs";

/** Marks begin here, far above any limit that a person would set. */
export const LOWEST_MARK = 2 ** 47;

/**
 * The text of a file in /proc/PID, which is empty once the process is gone.
 * @param {number} pid
 * @param {string} name
 */
export function readProcessFile(pid, name) {
  try {
    return readFileSync(`/proc/${pid}/${name}`, "utf8");
  } catch {
    return "";
  }
}

/**
 * @param {number} pid
 * @returns {number | undefined}
 */
export function markOf(pid) {
  const limit = Number(/^Max file locks +(\d+) /m.exec(readProcessFile(pid, "limits"))?.[1]);
  return limit >= LOWEST_MARK ? limit : undefined;
}

/** @param {number} mark */
export function markedProcesses(mark) {
  return readdirSync("/proc")
    .map(Number)
    .filter((pid) => pid > 1 && markOf(pid) === mark);
}

/**
 * A process's parent, and its start time, which distinguishes it from a later process with the same pid. Undefined for
 * a zombie or a process that is gone.
 * @param {number} pid
 * @returns {{ parent: number, startTime: string } | undefined}
 */
export function describeRunning(pid) {
  const stat = readProcessFile(pid, "stat");
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const [state, parent, threads, startTime] = [fields[0], fields[1], fields[17], fields[19]];
  // A process whose first thread has ended looks like a zombie while its other threads run on.
  if (startTime === undefined || ((state === "Z" || state === "X") && Number(threads) <= 1)) return undefined;
  return { parent: Number(parent), startTime };
}
