// Works out what a sync must do, without changing anything. `apply.ts` carries the plan out.
//
// Planning has three steps:
// 1. Walk both trees together, one level at a time, without entering the folders that the source ignores. New files and
//    files of another size are sent. Files with the same size and time are taken to be unchanged. Files with the same
//    size and another time are queued for a checksum.
// 2. Also queue the files that look unchanged but may have been replaced by a rename (see `rename-candidates.ts`).
// 3. Compare the checksums. A file that differs is sent, and any other only has its mode and time corrected.
import type { SyncOptions } from "../../api/sync.ts";
import { VMError } from "../../error.ts";
import { sleep } from "../../waiting.ts";
import { type Entry, entryOf, toText } from "../copy/job.ts";
import { haveSameTime, type Item, Listing, timestampOf } from "./listing.ts";
import { Pacer } from "./pacer.ts";
import { notEmpty, Removals } from "./removals.ts";
import { RenameCandidates } from "./rename-candidates.ts";
import { type Excludes, excludesOf, Rules } from "./rules.ts";
import type { Attributes, Scanned, Side } from "./side.ts";

/** Longer than one tick of the coarse clock from which the kernel takes file times. */
const SETTLE_MS = 20;
const EMPTY_LISTING = new Listing([], new Uint8Array());

export interface Plan {
  removals: Removals;
  /** The folders to create, shallowest first. */
  newFolders: { path: string; mode: number }[];
  /** The current mode of each destination folder that the walk has entered. */
  folderModes: Map<string, number>;
  /** The new mode of each existing folder whose mode must change. */
  newFolderModes: Map<string, number>;
  /** The modes and times to set on existing files, before any content is sent. */
  attributes: Attributes[];
  /**
   * The modes to set after the content is sent. They are for host files with other hard links, which are replaced by a
   * new file. Without the addon, that new file may get a narrower mode than the old one had.
   */
  modesAfterContent: Attributes[];
  files: Entry[];
  links: Entry[];
  skipped: string[];
}

/** Callbacks that let `keepInSync` watch the same folders that the walk enters. */
export interface WalkObserver {
  /** Called if the source is a single file, just before it is compared. */
  readingFile?(): void;
  /** Called just before a source folder is listed. */
  entering?(path: string): void;
  /** Called after a source folder was listed, with the test for which of its entries are ignored or excluded. */
  entered?(path: string, leavesOut: Excludes): void;
  /** Called for each source folder that is ignored or excluded. */
  leftOut?(folder: string): void;
}

/** A folder that the walk has to visit. It may exist on either side or on both. */
interface Folder {
  path: string;
  inSource: boolean;
  inDestination: boolean;
  /** The ignore rules of the folder's parent, until the folder is listed. From then on they include its own rules. */
  sourceRules: Rules;
  destinationRules: Rules;
}

/** A name whose entries differ. `item` is the source's entry and `old` is the destination's. */
interface Difference {
  name: string;
  item?: Item;
  old?: Item;
  looksSame?: boolean;
}

/** A file that both sides have. */
interface Pair {
  path: string;
  from: Item;
  to: Item;
}

export class Planner {
  readonly #plan: Plan = {
    removals: new Removals(),
    newFolders: [],
    folderModes: new Map(),
    newFolderModes: new Map(),
    attributes: [],
    modesAfterContent: [],
    files: [],
    links: [],
    skipped: [],
  };
  /** Files with the same size on both sides, which only a checksum can tell apart. */
  readonly #needChecksum: Pair[] = [];
  /** Files that have the same size and time on both sides, but different modes. */
  readonly #withOtherMode: Pair[] = [];
  /**
   * The folders that both sides have. They are kept for the rename check, which needs the whole walk to be finished.
   */
  readonly #compared: { path: string; from: Listing; to: Listing; leavesOut: Excludes }[] = [];
  readonly #renameCandidates = new RenameCandidates();
  readonly #excludes: Excludes;
  readonly #pacer: Pacer;
  #nextLevel: Folder[] = [];

  constructor(
    private readonly source: Side,
    private readonly destination: Side,
    private readonly options: SyncOptions,
    private readonly signal: AbortSignal,
    private readonly observer: WalkObserver,
  ) {
    this.#excludes = excludesOf(options.exclude);
    this.#pacer = new Pacer(signal);
  }

  /** Builds the plan. `from` and `to` are the entries at the top of the source and of the destination. */
  async plan(from: Item, to: Item | undefined): Promise<Plan> {
    const above = { sourceRules: Rules.NONE, destinationRules: Rules.NONE };
    if (to?.type === "link") this.#plan.removals.add("", false);
    // An existing destination folder keeps its own mode, since it may be a home directory or /tmp.
    this.#compare(above, "", to?.type === "folder" ? to : from, to?.type === from.type ? to : undefined);
    while (this.#nextLevel.length > 0) await this.#walk(this.#nextLevel.splice(0));
    this.#plan.removals.settle();
    await this.#checkForRenames();
    // Let the clock tick pass before reading any content. An edit within the tick of the listed time does not change
    // that time, so a later sync would miss the edit unless this one reads it.
    if (this.#needChecksum.length > 0 || this.#plan.files.length > 0) await sleep(SETTLE_MS, this.signal);
    await this.#compareContents();
    return this.#plan;
  }

  async #walk(level: Folder[]): Promise<void> {
    const withRules = this.options.gitignore ?? true;
    const scan = async (side: Side, folders: Folder[]): Promise<Scanned> => {
      const paths = folders.map(({ path }) => path);
      return paths.length > 0 ? side.scan(paths, withRules) : { listings: [], parents: [] };
    };
    const [inSource, inDestination] = [level.filter((f) => f.inSource), level.filter((f) => f.inDestination)];
    for (const { path } of inSource) this.observer.entering?.(path);
    const [from, to] = await Promise.all([scan(this.source, inSource), scan(this.destination, inDestination)]);
    const [sourceListings, destinationListings] = [from.listings.values(), to.listings.values()];
    for (const folder of level) {
      const sourceListing = folder.inSource ? sourceListings.next().value : undefined;
      const destinationListing = folder.inDestination ? destinationListings.next().value : undefined;
      if (folder.inSource && !sourceListing) {
        // The folder has vanished since its parent was listed. Leave the destination alone rather than empty it.
        if (folder.path === "") throw missing(this.source);
        continue;
      }
      if (folder.path === "" && withRules) {
        folder.sourceRules = Rules.above(from.parents);
        folder.destinationRules = Rules.above(to.parents);
      }
      folder.sourceRules = folder.sourceRules.inside(folder.path, sourceListing);
      folder.destinationRules = folder.destinationRules.inside(folder.path, destinationListing);
      await this.#compareListings(folder, sourceListing, destinationListing);
    }
  }

  async #compareListings(folder: Folder, from: Listing | undefined, to: Listing | undefined): Promise<void> {
    const leavesOut: Excludes = (path, isFolder) =>
      this.#excludes(path, isFolder) || folder.sourceRules.ignores(path, isFolder);
    if (from) this.observer.entered?.(folder.path, leavesOut);
    if (from && to) this.#compared.push({ path: folder.path, from, to, leavesOut });
    for (const { name, item, old, looksSame } of this.#differences(from, to)) {
      if (this.#pacer.due) await this.#pacer.pause();
      if (old) this.#renameCandidates.add(old, item);
      const path = `${folder.path}/${name}`;
      if (!item) {
        if (!from && !this.options.delete) throw notEmpty(folder.path);
        if (old && this.options.delete) this.#remove(folder, path, old);
      } else if (leavesOut(path, item.type === "folder")) {
        if (item.type === "folder") this.observer.leftOut?.(path);
      } else if (item.type === "other") {
        this.#plan.skipped.push(path);
      } else if (old && old.type !== item.type) {
        this.#plan.removals.require(path);
        this.#remove(folder, path, old);
        this.#compare(folder, path, item, undefined);
      } else if (old && looksSame) this.#withOtherMode.push({ path, from: item, to: old });
      else this.#compare(folder, path, item, old);
    }
  }

  /** Returns every name except those of unchanged files. Most files are unchanged, and skip the costly ignore rules. */
  #differences(from: Listing = EMPTY_LISTING, to: Listing = EMPTY_LISTING): Difference[] {
    const differences: Difference[] = [];
    // Both lists are sorted, so merge them.
    for (let index = 0, oldIndex = 0; index < from.names.length || oldIndex < to.names.length; ) {
      const name = from.names[index];
      const oldName = to.names[oldIndex];
      if (name !== undefined && name === oldName) {
        const looksSame = !this.options.checksum && from.looksSame(index, to, oldIndex);
        if (!looksSame || this.#modeOf(from.mode(index)) !== to.mode(oldIndex))
          differences.push({ name, item: from.item(index), old: to.item(oldIndex), looksSame });
        index++;
        oldIndex++;
      } else if (name !== undefined && (oldName === undefined || name < oldName)) {
        differences.push({ name, item: from.item(index++) });
      } else differences.push({ name: oldName as string, old: to.item(oldIndex++) });
    }
    return differences;
  }

  #remove({ sourceRules, destinationRules }: Folder, path: string, old: Item): void {
    const { removals, folderModes } = this.#plan;
    const isFolder = old.type === "folder";
    // Never delete a repository that only the destination has, since its history could not be recovered.
    if (path.endsWith("/.git") || this.#excludes(path, isFolder) || sourceRules.ignores(path, isFolder)) {
      removals.protect(path, false);
    } else if (destinationRules.ignores(path, isFolder)) {
      removals.protect(path, true);
    } else {
      removals.add(path, isFolder);
      if (!isFolder) return;
      folderModes.set(path, old.mode);
      this.#nextLevel.push({ path, inSource: false, inDestination: true, sourceRules, destinationRules });
    }
  }

  /** Plans the change for one path. `to` is the destination's entry if it has the same type as `from`. */
  #compare(parent: Pick<Folder, "sourceRules" | "destinationRules">, path: string, from: Item, to?: Item): void {
    const plan = this.#plan;
    if (from.type === "link") {
      if (from.target !== to?.target) plan.links.push(toEntry(path, from, from.mode));
    } else if (from.type === "file") {
      if (to?.size !== from.size) this.#send(path, from, to);
      else this.#needChecksum.push({ path, from, to });
    } else {
      const mode = (from.mode & 0o1777) | ((to?.mode ?? 0) & 0o6000);
      if (to) plan.folderModes.set(path, to.mode);
      if (!to) plan.newFolders.push({ path, mode });
      else if (mode !== to.mode) plan.newFolderModes.set(path, mode);
      const destinationRules = to ? parent.destinationRules.unlessIgnored(path) : parent.destinationRules;
      this.#nextLevel.push({
        path,
        inSource: true,
        inDestination: !!to,
        sourceRules: parent.sourceRules,
        destinationRules,
      });
    }
  }

  /** Queues a checksum for each file that looks unchanged but may have been replaced by a rename. */
  async #checkForRenames(): Promise<void> {
    const renameCandidates = this.#renameCandidates;
    for (const pair of this.#withOtherMode) {
      if (renameCandidates.matches(pair.to)) this.#needChecksum.push(pair);
      else this.#keep(pair.path, pair.from, pair.to);
    }
    if (renameCandidates.isEmpty || this.options.checksum) return;
    for (const { path: folder, from, to, leavesOut } of this.#compared) {
      for (let index = 0, oldIndex = 0; oldIndex < to.names.length; oldIndex++) {
        if (!renameCandidates.hasSize(to.size(oldIndex))) continue;
        if (this.#pacer.due) await this.#pacer.pause();
        const name = to.names[oldIndex] as string;
        while ((from.names[index] ?? name) < name) index++;
        if (from.names[index] !== name || !from.looksSame(index, to, oldIndex)) continue;
        const pair = { path: `${folder}/${name}`, from: from.item(index), to: to.item(oldIndex) };
        const wasSkipped = this.#modeOf(pair.from.mode) === pair.to.mode;
        if (wasSkipped && renameCandidates.matches(pair.to) && !leavesOut(pair.path, false))
          this.#needChecksum.push(pair);
      }
    }
  }

  async #compareContents(): Promise<void> {
    const paths = this.#needChecksum.map(({ path }) => path);
    const [ours, theirs] = await Promise.all([this.source.checksums(paths), this.destination.checksums(paths)]);
    this.#needChecksum.forEach(({ path, from, to }, index) => {
      if (ours[index] !== "" && ours[index] === theirs[index]) this.#keep(path, from, to);
      else this.#send(path, from, to);
    });
  }

  /**
   * Plans for a file whose content is already right. Its mode and time are corrected in place, unless other hard links
   * would be changed with it, in which case it is sent again.
   */
  #keep(path: string, from: Item, to: Item): void {
    const mode = this.#modeOf(from.mode) === to.mode ? undefined : this.#modeOf(from.mode);
    const modifiedMs = haveSameTime(from, to) ? undefined : from.modifiedMs;
    if (mode === undefined && modifiedMs === undefined) return;
    if (to.shared) this.#send(path, from, to);
    else this.#plan.attributes.push({ path, mode, modifiedMs });
  }

  /**
   * Plans to send a file. Replacing a file's content keeps its mode, so a new mode is set beforehand. A file with other
   * hard links is removed first if those links would otherwise get the new mode or, in the guest, the new content.
   */
  #send(path: string, from: Item, to: Item | undefined): void {
    const mode = this.#modeOf(from.mode);
    if (to?.shared && (to.mode !== mode || !this.destination.isHost)) this.#plan.removals.unshare(path);
    else if (to?.shared) this.#plan.modesAfterContent.push({ path, mode });
    else if (to && to.mode !== mode) this.#plan.attributes.push({ path, mode });
    this.#plan.files.push(toEntry(path, from, mode));
  }

  /** Drop setuid and setgid, which would let the guest's content run with the rights of the host's user. */
  #modeOf(mode: number): number {
    return this.destination.isHost ? mode & 0o777 : mode;
  }
}

/** Converts an entry to the form that the copy code takes. */
function toEntry(path: string, { size, modifiedMs, sparse, target }: Item, mode: number): Entry {
  return { ...entryOf(path, mode, timestampOf(modifiedMs)), size, sparse, target };
}

export function missing({ isHost, top }: Side): VMError {
  const path = toText(top);
  const message = `${isHost ? "on the host: " : ""}the source ${JSON.stringify(path)} does not exist`;
  return new VMError("NOT_FOUND", message, { errno: "ENOENT", path });
}
