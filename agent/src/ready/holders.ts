// Decides whether a listening socket is held by a process that is newer than a given program, or only by older ones.
import { opendir, readlink } from "node:fs/promises";
import { type ProcessStat, ProcessTable } from "../os/proc.ts";

/**
 * "unknown" means that no holder can be seen, for example because it belongs to another user and the agent is not root.
 */
export type Age = "new" | "old" | "unknown";

/**
 * `knownOld` lists sockets that an earlier call found to be old. For those, the slow search of the older processes is
 * skipped.
 */
export async function ageOfHolders(
  inodes: string[],
  program: ProcessStat,
  knownOld: ReadonlySet<string>,
): Promise<Age> {
  if (inodes.length === 0) return "unknown";
  const links = new Set(inodes.map((inode) => `socket:[${inode}]`));
  const { byPid } = ProcessTable.read();
  // Start times have a resolution of 10 ms, so the pid breaks ties.
  const isOlder = ({ startTime, pid }: ProcessStat): boolean =>
    startTime < program.startTime || (startTime === program.startTime && pid < program.pid);
  /**
   * A worker that a server has forked, perhaps for the probe's own connection, counts as being as old as that server.
   */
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
    // The process has ended, or the agent may not inspect it.
  }
  return false;
}
