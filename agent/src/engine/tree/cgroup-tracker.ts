import { randomBytes } from "node:crypto";
import { mkdirSync, openSync } from "node:fs";
import { basename, join } from "node:path";
import { Descriptor } from "@guestwire/linux";
import { Cgroup, keyedNumber } from "./cgroup.ts";
import { reapOrphans } from "./reaper.ts";
import type { Tree, TreeLimits, TreeTracker } from "./tree.ts";

const PREFIX = "execution-";
const CPU_PERIOD_US = 100_000;
/** Emptiness is mostly learned from reaping. This catches the rest, and retries removals. */
const REVIEW_MS = 1000;

class CgroupTree extends Cgroup implements Tree {
  leader: number | undefined;
  cgroup: Descriptor | undefined;
  onEmpty = (): void => {};
  #empty = false;

  constructor(
    private readonly tracker: CgroupTracker,
    path: string,
  ) {
    super(path);
    mkdirSync(path);
    try {
      this.cgroup = new Descriptor(openSync(path, "r"));
    } catch (error) {
      this.remove();
      throw error;
    }
  }

  override get populated(): boolean {
    if (this.leader === undefined && !this.#empty) this.#empty = !super.populated;
    return !this.#empty;
  }

  limit({ memoryBytes, pids, cpus }: TreeLimits): void {
    if (memoryBytes !== undefined) {
      this.write("memory.max", memoryBytes);
      if (this.read("memory.swap.max") !== undefined) this.write("memory.swap.max", 0);
      // Killing one child at random would leave the program to report some other failure.
      this.write("memory.oom.group", 1);
    }
    if (pids !== undefined) this.write("pids.max", pids);
    if (cpus !== undefined) this.write("cpu.max", `${Math.round(cpus * CPU_PERIOD_US)} ${CPU_PERIOD_US}`);
  }

  started(pid: number): void {
    this.leader = pid;
    this.cgroup?.close();
  }

  leaderEnded(): ReturnType<Tree["leaderEnded"]> {
    this.leader = undefined;
    this.cgroup?.close();
    this.tracker.ended(this);
    const cpu = this.read("cpu.stat");
    const peak = this.read("memory.peak");
    return {
      userCpuMs: (keyedNumber(cpu, "user_usec") ?? 0) / 1000,
      systemCpuMs: (keyedNumber(cpu, "system_usec") ?? 0) / 1000,
      peakMemoryBytes: peak === undefined ? undefined : Number(peak),
      outOfMemory: (this.count("memory.events", "oom_kill") ?? 0) > 0,
    };
  }
}

/** Gives each execution a cgroup of its own, which nothing that it starts can leave by accident. */
export class CgroupTracker implements TreeTracker {
  readonly kind = "cgroup";
  /** What an earlier agent left below the root. */
  readonly leftovers: Cgroup[];
  readonly #run = randomBytes(4).toString("hex");
  #count = 0;
  /** Made ahead, since making a cgroup costs more than the rest of a start. */
  #spare: CgroupTree | undefined;
  /** Trees whose program has ended, until their directory is gone. */
  readonly #ended = new Set<CgroupTree>();
  #chores: NodeJS.Immediate | undefined;

  constructor(private readonly root: Cgroup) {
    this.leftovers = root.children().filter(({ path }) => basename(path).startsWith(PREFIX));
    reapOrphans(() => this.#review());
    setInterval(() => this.#review(), REVIEW_MS).unref();
  }

  create(_marker: string, limits: TreeLimits, onEmpty: () => void): Tree {
    const tree = this.#spare ?? this.#make();
    this.#spare = undefined;
    tree.onEmpty = onEmpty;
    try {
      tree.limit(limits);
    } catch (error) {
      tree.leaderEnded();
      throw error;
    }
    return tree;
  }

  ended(tree: CgroupTree): void {
    this.#ended.add(tree);
    // Two turns later, when the answer is on its way.
    this.#chores ??= setImmediate(() =>
      setImmediate(() => {
        this.#chores = undefined;
        this.#review();
        try {
          this.#spare ??= this.#make();
        } catch {
          // The next start meets the same error, and reports it.
        }
      }),
    );
  }

  /** Removes every cgroup that is empty, for the agent's exit. */
  close(): void {
    this.#spare?.remove();
    this.#review();
  }

  #make(): CgroupTree {
    return new CgroupTree(this, join(this.root.path, `${PREFIX}${this.#run}-${++this.#count}`));
  }

  #review(): void {
    for (const tree of this.#ended) {
      if (tree.populated) continue;
      if (tree.remove()) this.#ended.delete(tree);
      tree.onEmpty();
    }
  }
}
