import type { Descriptor, Rlimit } from "@guestwire/linux";
import type { ProcessStat } from "../../os/proc.ts";
import type { Usage } from "../record.ts";

export interface TreeLimits {
  memoryBytes?: number;
  pids?: number;
  cpus?: number;
}

/** What stopping needs to know of a set of processes. */
export interface Stoppable {
  /** False once nothing of it lives or waits to be reaped. */
  readonly populated: boolean;
  members(): ProcessStat[];
  /** The program's pid, until its ending has been taken in. */
  readonly leader?: number | undefined;
  /** Kills everything in one step, where the kernel can. */
  killAll?(): void;
}

/** Every process that one execution has started. */
export interface Tree extends Stoppable {
  /** What another serving process needs, beside the marker, to find it again. */
  readonly name?: string;
  /** The cgroup to start the program in. */
  readonly cgroup?: Descriptor;
  /** The rlimits by which its processes can be told from others. */
  readonly rlimits?: readonly Rlimit[];
  started(pid: number): void;
  /** The program has been reaped, or never started. Returns what only the tree can know. */
  leaderEnded(mayHaveOrphans: boolean): Partial<Usage> & { outOfMemory?: boolean };
  /** The execution with this id has finished, and what lives on is to be spared even by a later agent. */
  outlives?(id: string): void;
  /** The execution is being forgotten. */
  release?(): void;
}

export interface TreeTracker {
  readonly kind: "proc" | "cgroup";
  /** `onEmpty` is called when the last process that outlived the program is gone. */
  create(marker: string, limits: TreeLimits, onEmpty: () => void): Tree;
  /** The tree that an earlier serving process created. Call its `started` next, and `leaderEnded` if that has happened. */
  takeOver(marker: string, name: string | undefined, onEmpty: () => void): Tree;
  /** Every tree has been taken over. */
  finishTakeover(): void;
}
