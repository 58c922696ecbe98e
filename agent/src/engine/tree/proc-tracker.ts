// Finds an execution's processes without a cgroup.
//
// The keeper adopts every orphan, so a tree consists of the program, the orphans that have been traced to it, and the
// descendants of both. An orphan is traced by its tag (tag.ts), or else by its marker (marker.ts), its session, or
// having been seen in the tree before.
//
// An orphan is not reaped until the agent asks. So a tree can become empty only when its program or its last known
// orphan is reaped, and that is when the tracker looks for new orphans.
import type { Rlimit } from "@guestwire/linux";
import { keeper } from "../../keeper/keeper.ts";
import { type ProcessStat, ProcessTable, readStat } from "../../os/proc.ts";
import { readMarker } from "./marker.ts";
import { listOrphans } from "./orphans.ts";
import { RecentPids } from "./recent-pids.ts";
import { tagOf, tagRlimits } from "./tag.ts";
import type { Tree, TreeLimits, TreeTracker } from "./tree.ts";

/**
 * An orphan shows no environment in the middle of `execve`, so one that has no tag is examined again at this interval,
 * for a while.
 */
const RETRY_MS = 25;
const MAX_RETRY_MS = 250;

class ProcTree implements Tree {
  leader: number | undefined;
  /**
   * The program's pid, which is also the id of its session. It is cleared when the tree is empty, because the id may
   * then be reused.
   */
  session: number | undefined;
  readonly tag: number;
  readonly orphans = new Set<number>();
  /**
   * The start times of the members that were last seen, by pid. They identify a member that later loses its parent,
   * session, tag and marker.
   */
  seen = new Map<number, number>();

  /** `forksBefore` is the value of `RecentPids.forks` before the program was started. */
  constructor(
    private readonly tracker: ProcTracker,
    readonly marker: string,
    readonly onEmpty: () => void,
    private readonly forksBefore: number,
  ) {
    this.tag = tagOf(marker);
    tracker.byMarker.set(marker, this);
    tracker.byTag.set(this.tag, this);
  }

  get rlimits(): Rlimit[] {
    return tagRlimits(this.tag);
  }

  get populated(): boolean {
    return this.leader !== undefined || this.orphans.size > 0;
  }

  started(pid: number): void {
    this.leader = pid;
    this.session = pid;
    this.tracker.live.add(this);
  }

  leaderEnded(mayHaveOrphans: boolean): object {
    if (mayHaveOrphans && this.tracker.takingOver) {
      // The tree keeps its session id until `finishTakeover` has traced the orphans.
      this.leader = undefined;
      return {};
    }
    if (this.leader !== undefined && mayHaveOrphans) this.tracker.trace(this.possiblePids());
    this.leader = undefined;
    this.tracker.retireIfEmpty(this);
    return {};
  }

  members(): ProcessStat[] {
    if (!this.populated) return [];
    const pids = this.possiblePids();
    this.tracker.trace(pids);
    const members = ProcessTable.read(pids).family(
      this.leader === undefined ? this.orphans : [this.leader, ...this.orphans],
    );
    this.seen = new Map(members.map(({ pid, startTime }) => [pid, startTime]));
    return members;
  }

  /** The pids that the tree's processes can have, or undefined if they can have any. */
  possiblePids(): number[] | undefined {
    return this.session === undefined ? undefined : this.tracker.recentPids.since(this.session, this.forksBefore);
  }

  release(): void {
    this.tracker.byMarker.delete(this.marker);
    this.tracker.byTag.delete(this.tag);
  }
}

export class ProcTracker implements TreeTracker {
  readonly kind = "proc";
  takingOver = true;
  readonly recentPids = new RecentPids();
  readonly byMarker = new Map<string, ProcTree>();
  readonly byTag = new Map<number, ProcTree>();
  /** The trees that have a process. */
  readonly live = new Set<ProcTree>();
  /**
   * The tree of each orphan, or null if it could not be traced. An orphan's pid cannot be reused until the agent has it
   * reaped.
   */
  readonly #traced = new Map<number, ProcTree | null>();
  readonly #unsureSince = new Map<number, number>();
  /** True if some orphans may have been missed. The next retry then examines every process. */
  #missed = false;
  #retry: NodeJS.Timeout | undefined;

  constructor() {
    keeper().programs.whenOrphansAreReaped((pids) => this.#onReaped(pids));
  }

  create(marker: string, _limits: TreeLimits, onEmpty: () => void): Tree {
    return new ProcTree(this, marker, onEmpty, this.recentPids.forks);
  }

  takeOver(marker: string, _name: string | undefined, onEmpty: () => void): Tree {
    // The count of forks at the tree's start is lost, so the pids must be assumed to have wrapped around.
    return new ProcTree(this, marker, onEmpty, -Infinity);
  }

  finishTakeover(): void {
    this.takingOver = false;
    this.trace(undefined);
    for (const tree of this.live) this.retireIfEmpty(tree);
  }

  /** Adds each new orphan to its tree. If `pids` is given, only those are considered. */
  trace(pids: number[] | undefined): void {
    try {
      const orphans = pids ? keeper().programs.orphansAmong(pids) : listOrphans();
      for (const pid of orphans) if (!this.#traced.has(pid)) this.#traceOne(pid);
    } catch {
      // The agent is out of descriptors, including the spares.
      this.#missed = true;
    }
    if (!this.#missed && this.#unsureSince.size === 0) return;
    this.#retry ??= setTimeout(() => {
      const again = this.#missed ? undefined : [...this.#unsureSince.keys()];
      this.#retry = undefined;
      this.#missed = false;
      this.trace(again);
    }, RETRY_MS);
  }

  /** Returns true if the tree has just become empty. It then forgets its session id, which the kernel may reuse. */
  retireIfEmpty(tree: ProcTree): boolean {
    if (tree.populated) return false;
    tree.session = undefined;
    tree.seen.clear();
    return this.live.delete(tree);
  }

  #onReaped(pids: number[]): void {
    const emptied = new Set<ProcTree>();
    let lookEverywhere = false;
    for (const pid of pids) {
      const tree = this.#traced.get(pid);
      this.#traced.delete(pid);
      if (tree?.orphans.delete(pid) && !tree.populated) emptied.add(tree);
      if (this.#unsureSince.delete(pid)) lookEverywhere = true;
    }
    // The children of the reaped processes have become orphans themselves.
    for (const tree of emptied) {
      if (lookEverywhere || !keeper().programs.hasOrphans()) break;
      const possible = tree.possiblePids();
      if (possible) this.trace(possible);
      else lookEverywhere = true;
    }
    if (lookEverywhere) this.trace(undefined);
    for (const tree of emptied) if (this.retireIfEmpty(tree)) tree.onEmpty();
  }

  #traceOne(pid: number): void {
    const stat = readStat(pid);
    // The tag can be missing: sudo and su may reset the rlimits, and a request may set RLIMIT_RSS itself.
    const tagged = stat && this.byTag.get(stat.tag);
    const marker = tagged ? tagged.marker : readMarker(pid);
    const tree = this.byMarker.get(marker ?? "") ?? (stat && this.#traceUnmarked(stat));
    const since = this.#unsureSince.get(pid) ?? performance.now();
    if (!tree && marker === undefined && performance.now() - since < MAX_RETRY_MS) {
      this.#unsureSince.set(pid, since);
      return;
    }
    this.#unsureSince.delete(pid);
    this.#traced.set(pid, tree ?? null);
    if (!tree) return;
    tree.orphans.add(pid);
    this.live.add(tree);
  }

  #traceUnmarked({ pid, session, startTime }: ProcessStat): ProcTree | undefined {
    // If two trees have had the same session id, the newer one has it now.
    return [...this.live].findLast((tree) => tree.session === session || tree.seen.get(pid) === startTime);
  }
}
