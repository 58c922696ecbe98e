// Finds an execution's processes without a cgroup. As the agent adopts all orphans, a tree is the
// program, the orphans traced to it, and their descendants; and when there are no orphans at all,
// which takes one system call to learn, a program that has ended left nothing behind.
import { listOrphans } from "@guestwire/linux";
import { type ProcessStat, ProcessTable, readMarker, readStat } from "./proc.ts";
import { reapOrphans } from "./reaper.ts";
import { withSpareDescriptors } from "./spare-descriptors.ts";
import type { Tree, TreeLimits, TreeTracker } from "./tree.ts";

/** An orphan in the middle of execve shows no environment, so it is looked at again for a while. */
const RETRY_MS = 25;
const MAX_LOOKS_MS = 250;

class ProcTree implements Tree {
  leader: number | undefined;
  session: number | undefined;
  readonly orphans = new Set<number>();
  /** Orphans that were not yet traced when the program ended, and may turn out to be its own. */
  readonly suspects = new Set<number>();
  /** The start times of the members last seen, for those that then lose parent, session and marker. */
  seen = new Map<number, number>();

  constructor(
    private readonly tracker: ProcTracker,
    readonly marker: string,
    readonly onEmpty: () => void,
  ) {}

  get populated(): boolean {
    return this.leader !== undefined || this.orphans.size > 0 || this.suspects.size > 0;
  }

  started(pid: number): void {
    this.leader = pid;
    this.session = pid;
    this.tracker.live.add(this);
  }

  leaderEnded(): object {
    for (const pid of this.tracker.trace()) this.suspects.add(pid);
    this.leader = undefined;
    this.tracker.settle(this);
    return {};
  }

  members(): ProcessStat[] {
    if (!this.populated) return [];
    this.tracker.trace();
    const members = ProcessTable.read().family(
      this.leader === undefined ? this.orphans : [this.leader, ...this.orphans],
    );
    this.seen = new Map(members.map(({ pid, startTime }) => [pid, startTime]));
    return members;
  }

  release(): void {
    this.tracker.byMarker.delete(this.marker);
  }
}

export class ProcTracker implements TreeTracker {
  readonly kind = "proc";
  readonly byMarker = new Map<string, ProcTree>();
  /** The trees that have a process. */
  readonly live = new Set<ProcTree>();
  /** Each orphan's tree, or null for one that cannot be traced. Its pid is safe until we reap it. */
  readonly #traced = new Map<number, ProcTree | null>();
  readonly #unsureSince = new Map<number, number>();
  #retry: NodeJS.Timeout | undefined;

  constructor() {
    reapOrphans((pids) => {
      for (const pid of pids) {
        this.#traced.get(pid)?.orphans.delete(pid);
        this.#traced.delete(pid);
        this.#unsureSince.delete(pid);
      }
      this.#review();
    });
  }

  create(marker: string, _limits: TreeLimits, onEmpty: () => void): Tree {
    const tree = new ProcTree(this, marker, onEmpty);
    this.byMarker.set(marker, tree);
    return tree;
  }

  /** Gives each new orphan to its tree, and returns those that cannot be told yet. */
  trace(): Iterable<number> {
    let again = false;
    try {
      for (const pid of withSpareDescriptors(listOrphans)) if (!this.#traced.has(pid)) this.#traceOne(pid);
    } catch {
      // Not even a spare descriptor.
      again = true;
    }
    if (again || this.#unsureSince.size > 0) {
      this.#retry ??= setTimeout(() => {
        this.#retry = undefined;
        this.#review();
      }, RETRY_MS);
    }
    return this.#unsureSince.keys();
  }

  /** True if the tree is empty. Its session's number may then go to a stranger. */
  settle(tree: ProcTree): boolean {
    if (tree.populated) return false;
    tree.session = undefined;
    tree.seen.clear();
    return this.live.delete(tree);
  }

  #traceOne(pid: number): void {
    const marker = readMarker(pid);
    const tree = this.byMarker.get(marker ?? "") ?? this.#traceUnmarked(pid);
    const since = this.#unsureSince.get(pid) ?? performance.now();
    if (!tree && marker === undefined && performance.now() - since < MAX_LOOKS_MS) {
      this.#unsureSince.set(pid, since);
      return;
    }
    this.#unsureSince.delete(pid);
    this.#traced.set(pid, tree ?? null);
    if (!tree) return;
    tree.orphans.add(pid);
    this.live.add(tree);
  }

  #traceUnmarked(pid: number): ProcTree | undefined {
    const stat = readStat(pid);
    // Should two trees have had one session number, it is the newer one's.
    return (
      stat && [...this.live].findLast((tree) => tree.session === stat.session || tree.seen.get(pid) === stat.startTime)
    );
  }

  #review(): void {
    this.trace();
    for (const tree of [...this.live]) {
      for (const pid of tree.suspects) if (!this.#unsureSince.has(pid)) tree.suspects.delete(pid);
      if (this.settle(tree)) tree.onEmpty();
    }
  }
}
