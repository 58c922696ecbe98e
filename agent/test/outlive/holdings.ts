// Reads from /proc which descriptors and children the keeper and the serving process have.
import { readdirSync, readFileSync } from "node:fs";
import type { TestAgent } from "@guestwire/testing";

export interface Child {
  pid: number;
  state: string;
  threads: number;
  commandLine: string;
}

export function childrenOf(parent: number): Child[] {
  const lists = readdirSync(`/proc/${parent}/task`).map((task) =>
    readFileSync(`/proc/${parent}/task/${task}/children`, "utf8"),
  );
  return (lists.join(" ").match(/\d+/g) ?? []).flatMap((pid) => {
    try {
      const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
      const fields = stat.slice(stat.lastIndexOf(") ") + 2).split(" ");
      const commandLine = readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ");
      return { pid: Number(pid), state: fields[0] as string, threads: Number(fields[17]), commandLine };
    } catch {
      // The child was reaped after it was listed.
      return [];
    }
  });
}

/**
 * Lists the agent's descriptors, children and script files, in order to find leaks. The result must be the same
 * whenever no command is running.
 */
export function holdingsOf({ pid, keeperPid }: TestAgent, scriptFolder: string) {
  return {
    keeperDescriptors: readdirSync(`/proc/${keeperPid}/fd`).length,
    servingDescriptors: readdirSync(`/proc/${pid}/fd`).length,
    processesAndZombies: childrenOf(keeperPid).filter((child) => child.pid !== pid),
    scripts: readdirSync(scriptFolder),
  };
}
