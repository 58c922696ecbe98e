// Linux assigns pids in rising order, and wraps around at pid_max. Until it has wrapped, every descendant of a program
// has a pid between the program's own and the newest one. Trying those few pids is much cheaper than reading all of
// /proc, and unlike /proc/PID/task/TID/children it works on every kernel.
import { readFileSync, statfsSync } from "node:fs";
import { withSpareDescriptors } from "../../os/spare-descriptors.ts";

/** With more candidates than this, scanning /proc costs no more. */
const MAX_PIDS = 1024;
/** When pids wrap around, Linux starts again at this pid. */
const RESERVED_PIDS = 300;
const PROC_SUPER_MAGIC = 0x9fa0;

export class RecentPids {
  /** How many processes and threads the kernel had created when it was last asked. */
  forks = 0;
  readonly #pidMax = readPidMax();

  /**
   * Returns every pid from `first` to the newest, or undefined if there are too many or the pids may have wrapped
   * around. `forksBefore` must be a value that `forks` had before the kernel allocated `first`.
   */
  since(first: number, forksBefore: number): number[] | undefined {
    const [, tasks, newest] = /\/(\d+) (\d+)$/m.exec(read("/proc/loadavg")) ?? [];
    this.forks = Number(/^processes (\d+)/m.exec(read("/proc/stat"))?.[1] ?? this.forks);
    const forks = this.forks - forksBefore;
    const count = Number(newest) - first + 1;
    // The fewest forks that can wrap the pids around. The kernel skips pids that are in use, and a task can keep three
    // in use: its own, its group's and its session's.
    const fewestForRound = this.#pidMax - RESERVED_PIDS - 3 * Number(tasks);
    if (!(forks > 0 && forks < fewestForRound && count > 0 && count <= MAX_PIDS)) return undefined;
    return Array.from({ length: count }, (_, index) => first + index);
  }
}

/**
 * Returns 0, which turns the shortcut off, where the figures cannot be trusted. Some container runtimes mount their own
 * file over /proc/loadavg.
 */
function readPidMax(): number {
  try {
    return statfsSync("/proc/loadavg").type === PROC_SUPER_MAGIC ? Number(read("/proc/sys/kernel/pid_max")) : 0;
  } catch {
    return 0;
  }
}

function read(path: string): string {
  try {
    return withSpareDescriptors(() => readFileSync(path, "utf8"));
  } catch {
    return "";
  }
}
