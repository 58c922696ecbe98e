// Processes that no execution of this agent holds.
import { keeper } from "../../keeper/keeper.ts";
import { type ProcessStat, ProcessTable, readStat } from "../../os/proc.ts";
import { readMarker } from "./marker.ts";
import { listOrphans } from "./orphans.ts";
import { tagOf } from "./tag.ts";
import type { Stoppable, Tree } from "./tree.ts";

/** The name of every tree that `lostTree` makes. */
export const LOST_TREE = "lost";
/** Nobody tells the agent when a process that is not below the keeper ends. */
const LOOK_EVERY_MS = 1000;

/** Everything that the keeper has adopted, also what could not be traced to an execution. */
export const adopted: Stoppable = {
  get populated(): boolean {
    return keeper().programs.hasOrphans();
  },
  members: () => ProcessTable.read().family(listOrphans()),
};

/** An execution of an earlier agent, in this boot. */
export interface LostExecution {
  marker: string;
  leader?: { pid: number; startTime: number };
}

/** Finds what each of them left running. A stored pid counts only with its start time. */
export function findLost<T extends LostExecution>(executions: readonly T[]): Map<T, Stoppable> {
  const found = new Map<T, Stoppable>();
  if (executions.length === 0) return found;
  const table = ProcessTable.read();
  const ours = new Set(table.family([keeper().pid]));
  const processes = [...table.byPid.values()]
    .filter((stat) => !ours.has(stat))
    .map((stat) => ({ stat, marker: readMarker(stat.pid) }));
  for (const execution of executions) {
    const { marker, leader } = execution;
    const session = leader && table.byPid.get(leader.pid)?.startTime === leader.startTime ? leader.pid : undefined;
    const tag = tagOf(marker);
    const roots = processes
      .filter((each) => each.marker === marker || each.stat.tag === tag || each.stat.session === session)
      .map(({ stat }) => stat);
    if (roots.length > 0) found.set(execution, followed(roots, marker));
  }
  return found;
}

/** The daemons of an execution that finished under an earlier keeper. */
export function lostTree(marker: string, onEmpty: () => void): Tree {
  const daemons = followed([], marker);
  let empty = false;
  const tree: Tree = {
    name: LOST_TREE,
    members: daemons.members,
    get populated(): boolean {
      empty ||= !daemons.populated;
      return !empty;
    },
    started: () => {},
    leaderEnded: () => ({}),
  };
  const looking = setInterval(() => {
    if (tree.populated) return;
    clearInterval(looking);
    onEmpty();
  }, LOOK_EVERY_MS).unref();
  return tree;
}

/** These are not our descendants, so each look starts from the last one's members and from the tag and the marker. */
function followed(first: ProcessStat[], marker: string): Stoppable {
  const tag = tagOf(marker);
  let known = first;
  const members = (): ProcessStat[] => {
    const table = ProcessTable.read();
    const same = known
      .filter(({ pid, startTime }) => table.byPid.get(pid)?.startTime === startTime)
      .map(({ pid }) => pid);
    known = table.family(same);
    if (known.length === 0) {
      const marked = [...table.byPid.values()].filter((stat) => stat.tag === tag || readMarker(stat.pid) === marker);
      known = table.family(marked.map(({ pid }) => pid));
    }
    known = known.filter(({ pid }) => pid !== process.pid && pid !== keeper().pid);
    return known;
  };
  return {
    members,
    get populated(): boolean {
      const lives = ({ pid, startTime }: ProcessStat): boolean => {
        const stat = readStat(pid);
        return stat?.startTime === startTime && !stat.dead;
      };
      return known.some(lives) || members().length > 0;
    },
  };
}
