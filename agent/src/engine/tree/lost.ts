// Finds the processes of "lost" executions, which an earlier agent started before its keeper died. They do not descend
// from this agent's keeper, so they can be found only by their tag, marker or session.
import { keeper } from "../../keeper/keeper.ts";
import { type ProcessStat, ProcessTable, readStat } from "../../os/proc.ts";
import { readMarker } from "./marker.ts";
import { tagOf } from "./tag.ts";
import type { Stoppable, Tree } from "./tree.ts";

/** The name of every tree that `lostTree` makes. */
export const LOST_TREE = "lost";
/** The agent is not told when a process outside the keeper's descendants ends, so it polls. */
const POLL_MS = 1000;

/** An execution that an earlier agent started during this boot, so its processes may still be running. */
export interface LostExecution {
  marker: string;
  leader?: { pid: number; startTime: number };
}

/**
 * Finds the processes that each of these executions left running. A stored pid counts only if its start time matches
 * too.
 */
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
    if (roots.length > 0) found.set(execution, trackLost(roots, marker));
  }
  return found;
}

/** Returns a tree for the daemons that are left of an execution which finished under an earlier keeper. */
export function lostTree(marker: string, onEmpty: () => void): Tree {
  const daemons = trackLost([], marker);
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
  const polling = setInterval(() => {
    if (tree.populated) return;
    clearInterval(polling);
    onEmpty();
  }, POLL_MS).unref();
  return tree;
}

/**
 * Tracks processes that are not the keeper's descendants. Each scan starts from the members of the previous one and, if
 * none is left, searches by tag and marker.
 */
function trackLost(first: ProcessStat[], marker: string): Stoppable {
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
