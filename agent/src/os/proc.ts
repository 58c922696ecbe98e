// Reads processes from /proc, and signals them without the risk that their pid has been reused.
import { closeSync, openSync, readdirSync, readFileSync, readSync } from "node:fs";
import { isProcess, openPidfd, RLIMIT_INFINITY, signalPidfd } from "@guestwire/linux";
import { withSpareDescriptors } from "./spare-descriptors.ts";

const PF_FORKNOEXEC = 0x40;

/** One line of /proc/PID/stat. A pid and a start time together name one process for a whole boot. */
export interface ProcessStat {
  pid: number;
  name: string;
  parent: number;
  group: number;
  session: number;
  startTime: number;
  /** The soft RLIMIT_RSS, which says what execution the process belongs to: see engine/tree/tag.ts. */
  tag: number;
  /** The process has not called `execve` since it was forked. */
  onlyForked: boolean;
  /** The process has ended, and is only waiting to be reaped. */
  dead: boolean;
}

const statBuffer = Buffer.allocUnsafeSlow(1024);

/** Undefined if the process is gone. */
export function readStat(pid: number): ProcessStat | undefined {
  try {
    return withSpareDescriptors(() => readStatOrThrow(pid));
  } catch {
    return undefined;
  }
}

function readStatOrThrow(pid: number): ProcessStat {
  const fd = openSync(`/proc/${pid}/stat`, "r");
  try {
    return parseStat(statBuffer.toString("utf8", 0, readSync(fd, statBuffer)));
  } finally {
    closeSync(fd);
  }
}

export function parseStat(line: string): ProcessStat {
  // The name may hold spaces and brackets, so the fields are counted from its last bracket.
  const nameEnd = line.lastIndexOf(")");
  const fields = line.slice(nameEnd + 2).split(" ", 23);
  return {
    pid: Number.parseInt(line, 10),
    name: line.slice(line.indexOf("(") + 1, nameEnd),
    parent: Number(fields[1]),
    group: Number(fields[2]),
    session: Number(fields[3]),
    startTime: Number(fields[19]),
    tag: Number(fields[22]),
    onlyForked: (Number(fields[6]) & PF_FORKNOEXEC) !== 0,
    // A process whose first thread has ended shows as a zombie while the others run.
    dead: (fields[0] === "Z" || fields[0] === "X") && Number(fields[17]) <= 1,
  };
}

/** The agent's own hard rlimit. `label` is its name in /proc/self/limits, without "Max". */
export function ownHardLimit(label: string): bigint {
  const limits = withSpareDescriptors(() => readFileSync("/proc/self/limits", "utf8"));
  const hard = new RegExp(`^Max ${label} +\\w+ +(\\d+)`, "m").exec(limits)?.[1];
  return hard === undefined ? RLIMIT_INFINITY : BigInt(hard);
}

/**
 * With at most this many candidates, a caller gets a table of only those. With more, it shares the scan of all of
 * /proc.
 */
const MAX_PARTIAL_SCAN = 64;

/** A snapshot of processes, and of which is whose child. */
export class ProcessTable {
  static #current: ProcessTable | undefined;
  readonly byPid = new Map<number, ProcessStat>();
  readonly #children = new Map<number, ProcessStat[]>();

  /**
   * Returns a table that has at least the processes in `possiblePids`, or every process if that is not given. A scan of
   * all of /proc is reused for the rest of the event loop's turn, so that a thousand simultaneous stops cost one scan.
   */
  static read(possiblePids?: number[]): ProcessTable {
    if (!ProcessTable.#current) {
      const pids = possiblePids?.filter(isProcess);
      if (pids && pids.length <= MAX_PARTIAL_SCAN) return new ProcessTable(pids);
      ProcessTable.#current = new ProcessTable(listPids());
      setImmediate(() => {
        ProcessTable.#current = undefined;
      });
    }
    return ProcessTable.#current;
  }

  private constructor(pids: number[]) {
    for (const pid of pids) {
      const stat = readStat(pid);
      if (!stat) continue;
      this.byPid.set(pid, stat);
      const siblings = this.#children.get(stat.parent);
      if (siblings) siblings.push(stat);
      else this.#children.set(stat.parent, [stat]);
    }
  }

  /** The living processes among `roots` and their descendants. */
  family(roots: Iterable<number>): ProcessStat[] {
    const found = new Set([...roots].flatMap((pid) => this.byPid.get(pid) ?? readStat(pid) ?? []));
    for (const { pid } of found) for (const child of this.#children.get(pid) ?? []) found.add(child);
    return [...found].filter(({ dead }) => !dead);
  }
}

function listPids(): number[] {
  try {
    return listPidsOrThrow();
  } catch {
    // The agent is out of descriptors, including the spares. A stop tries again, and can signal the program and its
    // group without this list.
    return [];
  }
}

export function listPidsOrThrow(): number[] {
  return withSpareDescriptors(() => readdirSync("/proc"))
    .map(Number)
    .filter(Number.isInteger);
}

/** Signals exactly this process, and never another that has since been given its pid. */
export function signalProcess({ pid, startTime }: ProcessStat, signal: number): boolean {
  const send = (): boolean => {
    const pidfd = openPidfd(pid);
    try {
      return readStatOrThrow(pid).startTime === startTime && signalPidfd(pidfd, signal);
    } finally {
      pidfd.close();
    }
  };
  try {
    return withSpareDescriptors(send);
  } catch {
    return false;
  }
}
