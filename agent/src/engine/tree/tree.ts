// A tree is a program and every process that descends from it. The program itself is called the leader.
// cgroup-tracker.ts and proc-tracker.ts are the two ways to keep track of trees.
import type { Descriptor, Rlimit } from "@guestwire/linux";
import type { ProcessStat } from "../../os/proc.ts";
import type { Usage } from "../record.ts";

export interface TreeLimits {
  memoryBytes?: number;
  pids?: number;
  cpus?: number;
}

/** The operations that a stop needs on a set of processes. */
export interface Stoppable {
  /** False once no process of the set is alive or waiting to be reaped. */
  readonly populated: boolean;
  members(): ProcessStat[];
  /** The program's pid, until `leaderEnded` has been called. */
  readonly leader?: number | undefined;
  /** Kills everything in one step, where the kernel can. */
  killAll?(): void;
}

/** Every process that one execution has started. */
export interface Tree extends Stoppable {
  /** What another serving process needs, besides the marker, to find the tree again. */
  readonly name?: string;
  /** The cgroup to start the program in. */
  readonly cgroup?: Descriptor;
  /**
   * Rlimits that the program must be started with. Its descendants inherit them, which identifies them (see tag.ts).
   */
  readonly rlimits?: readonly Rlimit[];
  started(pid: number): void;
  /**
   * Call this when the program has been reaped, or has failed to start. Returns the usage that only the tree can
   * measure.
   */
  leaderEnded(mayHaveOrphans: boolean): Partial<Usage> & { outOfMemory?: boolean };
  /**
   * Records that the execution with this id has finished, so that even a later agent spares the processes that are
   * left.
   */
  markFinished?(id: string): void;
  /** Called when the agent forgets the execution. */
  release?(): void;
}

export interface TreeTracker {
  readonly kind: "proc" | "cgroup";
  /** `onEmpty` is called when the last process that outlived the program is gone. */
  create(marker: string, limits: TreeLimits, onEmpty: () => void): Tree;
  /**
   * Finds a tree that an earlier serving process created. Call the tree's `started` next, and then `leaderEnded` if the
   * program has been reaped.
   */
  takeOver(marker: string, name: string | undefined, onEmpty: () => void): Tree;
  /** Called once a new serving process has taken over every tree. */
  finishTakeover(): void;
}
