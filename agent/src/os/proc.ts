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
  /** Its soft RLIMIT_RSS, which tag.ts explains. */
  tag: number;
  /** It has not called execve since it was created. */
  onlyForked: boolean;
  /** It has ended, and waits only to be reaped. */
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

/** Up to this many processes are read for one caller alone. */
const MAX_OWN_READING = 64;

/** Processes at one moment. */
export class ProcessTable {
  static #current: ProcessTable | undefined;
  readonly byPid = new Map<number, ProcessStat>();
  readonly #children = new Map<number, ProcessStat[]>();

  /**
   * Every process or, if the caller can tell that only `possiblePids` matter, at least those. A reading of all of them
   * serves a whole turn of the event loop, so that a thousand stops at once cost one scan.
   */
  static read(possiblePids?: number[]): ProcessTable {
    if (!ProcessTable.#current) {
      const pids = possiblePids?.filter(isProcess);
      if (pids && pids.length <= MAX_OWN_READING) return new ProcessTable(pids);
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

  /** The living ones among `roots` and their descendants. */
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
    // Not even a spare descriptor. A stop asks again, and still reaches the program and its group.
    return [];
  }
}

export function listPidsOrThrow(): number[] {
  return withSpareDescriptors(() => readdirSync("/proc"))
    .map(Number)
    .filter(Number.isInteger);
}

/** Signals that very process, and never another that has since been given its pid. */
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
