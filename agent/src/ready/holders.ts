// Whether the processes that hold a listening socket were there before a program was.
import { opendir, readlink } from "node:fs/promises";
import { type ProcessStat, ProcessTable } from "../os/proc.ts";

/** "unknown" if no holder can be seen, as when it is another user's and the agent is not root. */
export type Age = "new" | "old" | "unknown";

/** `knownOld` spares the long search among the older processes, for sockets that it has been made for. */
export async function ageOfHolders(
  inodes: string[],
  program: ProcessStat,
  knownOld: ReadonlySet<string>,
): Promise<Age> {
  if (inodes.length === 0) return "unknown";
  const links = new Set(inodes.map((inode) => `socket:[${inode}]`));
  const { byPid } = ProcessTable.read();
  // Start times are in hundredths of a second, so the pid decides between two that are equal.
  const isOlder = ({ startTime, pid }: ProcessStat): boolean =>
    startTime < program.startTime || (startTime === program.startTime && pid < program.pid);
  /** A worker that a server has forked, perhaps for the very connection that tried it, is as old as that server. */
  const isOld = (process: ProcessStat): boolean => {
    const parent = process.onlyForked ? byPid.get(process.parent) : undefined;
    return isOlder(process) || (parent !== undefined && parent.session === process.session && isOld(parent));
  };
  const newestFirst = [...byPid.values()].reverse();
  for (const process of newestFirst) if (!isOld(process) && (await holds(process.pid, links))) return "new";
  if (inodes.every((inode) => knownOld.has(inode))) return "old";
  for (const process of newestFirst) if (isOld(process) && (await holds(process.pid, links))) return "old";
  return "unknown";
}

async function holds(pid: number, links: ReadonlySet<string>): Promise<boolean> {
  try {
    for await (const { name } of await opendir(`/proc/${pid}/fd`))
      if (links.has(await readlink(`/proc/${pid}/fd/${name}`).catch(() => ""))) return true;
  } catch {
    // It has ended, or may not be looked at.
  }
  return false;
}
