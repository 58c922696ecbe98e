import { randomBytes } from "node:crypto";
import { mkdirSync, openSync } from "node:fs";
import { basename, join } from "node:path";
import { Descriptor, fileCall, makeCalls } from "@guestwire/linux";
import { keeper } from "../../keeper/keeper.ts";
import { Cgroup, keyedNumber } from "./cgroup.ts";
import { stopTree } from "./stop.ts";
import type { Tree, TreeLimits, TreeTracker } from "./tree.ts";

const PREFIX = "execution-";
/** This extended attribute says that a cgroup holds only the daemons of a finished execution, and gives its id. */
const FINISHED_ATTRIBUTE = "user.guestwire.finished";
const MAX_ID_BYTES = 128;
const CPU_PERIOD_US = 100_000;
/**
 * A tree is usually found to be empty when its last orphan is reaped. Polling at this interval catches the other cases,
 * and retries failed removals.
 */
const POLL_MS = 1000;

const REMOVED_TREE: Tree = { populated: false, members: () => [], started: () => {}, leaderEnded: () => ({}) };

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
  }

  get name(): string {
    return basename(this.path);
  }

  /** The id of the tree's execution, if that has finished and left daemons. */
  async readFinishedId(): Promise<string | undefined> {
    const id = Buffer.alloc(MAX_ID_BYTES);
    const path = Buffer.from(this.path).toString("latin1");
    const [length = 0] = await makeCalls([fileCall.getAttribute(path, FINISHED_ATTRIBUTE, id)], undefined, "stop");
    return length > 0 ? id.toString("latin1", 0, length) : undefined;
  }

  make(): this {
    mkdirSync(this.path);
    try {
      this.cgroup = new Descriptor(openSync(this.path, "r"));
      return this;
    } catch (error) {
      this.remove();
      throw error;
    }
  }

  markFinished(id: string): void {
    try {
      const fd = openSync(this.path, "r");
      const calls = [fileCall.setAttribute(fd, FINISHED_ATTRIBUTE, Buffer.from(id)), fileCall.close(fd)];
      void makeCalls(calls, undefined, "go on");
    } catch {
      // The cgroup has just been removed, because its last daemon has exited.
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
      // The OOM killer is to kill the whole tree. If it killed one child, the program would report some other failure.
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
  /** The cgroups that existed when this process began, by name, until they are taken over or stopped. */
  readonly #found = new Map<string, CgroupTree>();
  /** Daemons that an earlier agent left, and of whose execution there is no record. */
  readonly #unrecorded: CgroupTree[] = [];
  readonly #run = randomBytes(4).toString("hex");
  #count = 0;
  /** A cgroup that is created in advance, because creating one costs more than the rest of a start. */
  #spare: CgroupTree | undefined;
  /** Trees whose program has ended, until their directory is gone. */
  readonly #ended = new Set<CgroupTree>();
  #cleanup: NodeJS.Immediate | undefined;

  constructor(private readonly root: Cgroup) {
    for (const { path } of root.children())
      if (basename(path).startsWith(PREFIX)) this.#found.set(basename(path), new CgroupTree(this, path));
    keeper().programs.whenOrphansAreReaped(() => this.#removeEmpty());
    setInterval(() => this.#removeEmpty(), POLL_MS).unref();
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

  takeOver(_marker: string, name = "", onEmpty: () => void): Tree {
    const tree = this.#found.get(name);
    if (!tree) return REMOVED_TREE;
    this.#found.delete(name);
    tree.onEmpty = onEmpty;
    return tree;
  }

  /**
   * A cgroup that no execution has claimed was a spare, belonged to a start whose program never ran, or holds daemons
   * that have no record.
   */
  finishTakeover(): void {
    for (const tree of this.#found.values()) {
      if (tree.populated) this.#unrecorded.push(tree);
      this.ended(tree);
    }
    this.#found.clear();
  }

  /**
   * Stops the processes that an earlier agent left, except the daemons of finished executions. Returns the names of the
   * daemons' trees by execution id.
   */
  async stopLeftovers(graceMs: number): Promise<Map<string, string>> {
    const spared = new Map<string, string>();
    const stops = Array.from(this.#found.values(), async (tree) => {
      const id = await tree.readFinishedId();
      if (id === undefined) await stopTree(tree, graceMs);
      else spared.set(id, tree.name);
    });
    await Promise.all(stops);
    return spared;
  }

  ended(tree: CgroupTree): void {
    this.#ended.add(tree);
    // The cleanup waits for two turns of the event loop, so that the execution's answer is sent first.
    this.#cleanup ??= setImmediate(() =>
      setImmediate(() => {
        this.#cleanup = undefined;
        this.#removeEmpty();
        try {
          this.#spare ??= this.#make();
        } catch {
          // The next start will meet the same error, and will report it.
        }
      }),
    );
  }

  /** For the agent's shutdown: stops the daemons that have no record, and removes every cgroup that is empty. */
  async close(graceMs: number): Promise<void> {
    await Promise.all(this.#unrecorded.map((tree) => stopTree(tree, graceMs)));
    this.#spare?.remove();
    this.#removeEmpty();
  }

  #make(): CgroupTree {
    return new CgroupTree(this, join(this.root.path, `${PREFIX}${this.#run}-${++this.#count}`)).make();
  }

  #removeEmpty(): void {
    for (const tree of this.#ended) {
      if (tree.populated) continue;
      if (tree.remove()) this.#ended.delete(tree);
      tree.onEmpty();
    }
  }
}
