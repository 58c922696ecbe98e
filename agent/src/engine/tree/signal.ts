import { keeper } from "../../keeper/keeper.ts";
import { signalProcess } from "../../os/proc.ts";
import type { Stoppable } from "./tree.ts";

export type SignalScope = "process" | "group" | "tree";

/** Signals the program, or its whole process group atomically. Returns false once the program has been reaped. */
export function signalLeader({ leader }: Stoppable, scope: "process" | "group", signal: number): boolean {
  return leader !== undefined && keeper().programs.signal(leader, scope, signal);
}

/** Signals the process group that the program led, which may outlive it. */
export function signalGroup(tree: Stoppable, group: number, signal: number): boolean {
  if (signalLeader(tree, "group", signal)) return true;
  return tree.members().filter((member) => member.group === group && signalProcess(member, signal)).length > 0;
}

/**
 * Signals each member once. The program's group is signalled atomically, so that a process that is forking in it cannot
 * escape.
 */
export function signalTree(tree: Stoppable, signal: number, members = tree.members()): boolean {
  const grouped = signalLeader(tree, "group", signal);
  const others = grouped ? members.filter(({ group }) => group !== tree.leader) : members;
  return others.filter((member) => signalProcess(member, signal)).length > 0 || grouped;
}
