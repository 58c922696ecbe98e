import { signalProcess } from "./proc.ts";
import type { Stoppable } from "./tree.ts";

/** Only for a pid that is our unreaped child, or minus such a pid: no other can be trusted. */
export function signalChild(pid: number, signal: number): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}

/** Signals the process group that the program led, which may outlive it. */
export function signalGroup(tree: Stoppable, group: number, signal: number): boolean {
  if (tree.leader !== undefined) return signalChild(-tree.leader, signal);
  return tree.members().filter((member) => member.group === group && signalProcess(member, signal)).length > 0;
}

/** Signals each member once. The program's group is signalled as one, so that no fork in it can slip past. */
export function signalTree(tree: Stoppable, signal: number, members = tree.members()): boolean {
  const { leader } = tree;
  const grouped = leader !== undefined && signalChild(-leader, signal);
  return members.filter((member) => member.group !== leader && signalProcess(member, signal)).length > 0 || grouped;
}
