import type { Descriptor, Rlimit } from "@guestwire/linux";
import type { Usage } from "../record.ts";
import type { ProcessStat } from "./proc.ts";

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
  /** The program's pid while it is unreaped, and so cannot name another process or group. */
  readonly leader?: number | undefined;
  /** Kills everything in one step, where the kernel can. */
  killAll?(): void;
}

/** Every process that one execution has started. */
export interface Tree extends Stoppable {
  /** The cgroup to start the program in. */
  readonly cgroup?: Descriptor;
  /** The rlimits by which its processes can be told from others. */
  readonly rlimits?: readonly Rlimit[];
  started(pid: number): void;
  /** The program has been reaped, or never started. Returns what only the tree can know. */
  leaderEnded(): Partial<Usage> & { outOfMemory?: boolean };
  /** The execution is being forgotten. */
  release?(): void;
}

export interface TreeTracker {
  readonly kind: "proc" | "cgroup";
  /** `onEmpty` is called when the last process that outlived the program is gone. */
  create(marker: string, limits: TreeLimits, onEmpty: () => void): Tree;
}
