import { keeper } from "../../keeper/keeper.ts";
import { signalProcess } from "../../os/proc.ts";
import type { Stoppable } from "./tree.ts";

export type SignalScope = "process" | "group" | "tree";

/** Signals the program, or its whole group in one step. False once the program has ended. */
export function signalLeader({ leader }: Stoppable, scope: "process" | "group", signal: number): boolean {
  return leader !== undefined && keeper().programs.signal(leader, scope, signal);
}

/** Signals the process group that the program led, which may outlive it. */
export function signalGroup(tree: Stoppable, group: number, signal: number): boolean {
  if (signalLeader(tree, "group", signal)) return true;
  return tree.members().filter((member) => member.group === group && signalProcess(member, signal)).length > 0;
}

/** Signals each member once. The program's group is signalled as one, so that no fork in it can slip past. */
export function signalTree(tree: Stoppable, signal: number, members = tree.members()): boolean {
  const grouped = signalLeader(tree, "group", signal);
  const others = grouped ? members.filter(({ group }) => group !== tree.leader) : members;
  return others.filter((member) => signalProcess(member, signal)).length > 0 || grouped;
}
