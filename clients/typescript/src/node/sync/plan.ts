// Works out what a sync must do, and changes nothing. It walks both trees together, a level at a time, and enters no
// folder that the source ignores.
import type { SyncOptions } from "../../api/sync.ts";
import { VMError } from "../../error.ts";
import { sleep } from "../../waiting.ts";
import { type Entry, entryOf, toText } from "../copy/job.ts";
import { Departures } from "./departures.ts";
import { haveSameTime, type Item, Listing, timestampOf } from "./listing.ts";
import { Pacer } from "./pacer.ts";
import { notEmpty, Removals } from "./removals.ts";
import { type Excludes, excludesOf, Rules } from "./rules.ts";
import type { Attributes, Scanned, Side } from "./side.ts";

/** Longer than a tick of the clock that a kernel stamps files from. */
const SETTLE_MS = 20;
const NOTHING = new Listing([], new Uint8Array());

export interface Plan {
  removals: Removals;
  /** In the order of their depth. */
  newFolders: { path: string; mode: number }[];
  /** The mode of each folder that the destination has and the walk has entered. */
  folderModes: Map<string, number>;
  /** Those of them that are to get another. */
  newFolderModes: Map<string, number>;
  /** Of files that the destination has. */
  attributes: Attributes[];
  /** Of host files that their new content parts from their other hard links. Without the addon, that narrows the mode. */
  modesAfterContent: Attributes[];
  files: Entry[];
  links: Entry[];
  skipped: string[];
}

/** For `keepInSync`, which watches what the walk enters. */
export interface WalkObserver {
  /** The source is one file, and is about to be compared. */
  readingFile?(): void;
  /** The source's folder is about to be listed. */
  entering?(path: string): void;
  /** It has been, and this is what is left out in it. */
  entered?(path: string, leavesOut: Excludes): void;
  leftOut?(folder: string): void;
}

/** A path at which one side has a folder, or both have. */
interface Folder {
  path: string;
  inSource: boolean;
  inDestination: boolean;
  /** Those in force where the folder lies, and once it is listed, those inside it. */
  sourceRules: Rules;
  destinationRules: Rules;
}

/** A name in a folder, with what the source has by it and what the destination has. */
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
  /** Files of the same size, which only their content can tell apart. */
  readonly #doubtful: Pair[] = [];
  /** Files that look the same but for their modes. */
  readonly #withOtherMode: Pair[] = [];
  /** The folders that both sides have. Only the whole walk shows which of their files a rename may have replaced. */
  readonly #compared: { path: string; from: Listing; to: Listing; leavesOut: Excludes }[] = [];
  readonly #departures = new Departures();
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

  /** Takes what is at the top of each side. */
  async plan(from: Item, to: Item | undefined): Promise<Plan> {
    const above = { sourceRules: Rules.NONE, destinationRules: Rules.NONE };
    if (to?.type === "link") this.#plan.removals.add("", false);
    // A folder that is there keeps its own mode, since it may be a home or /tmp.
    this.#compare(above, "", to?.type === "folder" ? to : from, to?.type === from.type ? to : undefined);
    while (this.#nextLevel.length > 0) await this.#walk(this.#nextLevel.splice(0));
    this.#plan.removals.settle();
    await this.#doubtRenamed();
    // An edit in the clock tick of the time that was seen leaves that time as it is, so it must be in what is read.
    if (this.#doubtful.length > 0 || this.#plan.files.length > 0) await sleep(SETTLE_MS, this.signal);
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
        // It has vanished since its parent was listed, and says nothing of what the destination should hold.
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
      if (old) this.#departures.note(old, item);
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

  /** Every name but those of unchanged files, which are most of a tree, and for which no rule needs to be asked. */
  #differences(from: Listing = NOTHING, to: Listing = NOTHING): Difference[] {
    const differences: Difference[] = [];
    // Both lists are in order, so they are gone through side by side.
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
    // A repository that only the destination has holds history that nothing could bring back.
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

  /** `to` is of the same type, if there is one. */
  #compare(parent: Pick<Folder, "sourceRules" | "destinationRules">, path: string, from: Item, to?: Item): void {
    const plan = this.#plan;
    if (from.type === "link") {
      if (from.target !== to?.target) plan.links.push(toEntry(path, from, from.mode));
    } else if (from.type === "file") {
      if (to?.size !== from.size) this.#send(path, from, to);
      else this.#doubtful.push({ path, from, to });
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

  /** A file that looks unchanged is in doubt after all if one like it has left its place. */
  async #doubtRenamed(): Promise<void> {
    const departures = this.#departures;
    for (const pair of this.#withOtherMode) {
      if (departures.hasOneLike(pair.to)) this.#doubtful.push(pair);
      else this.#keep(pair.path, pair.from, pair.to);
    }
    if (departures.isEmpty || this.options.checksum) return;
    for (const { path: folder, from, to, leavesOut } of this.#compared) {
      for (let index = 0, oldIndex = 0; oldIndex < to.names.length; oldIndex++) {
        if (!departures.hasSize(to.size(oldIndex))) continue;
        if (this.#pacer.due) await this.#pacer.pause();
        const name = to.names[oldIndex] as string;
        while ((from.names[index] ?? name) < name) index++;
        if (from.names[index] !== name || !from.looksSame(index, to, oldIndex)) continue;
        const pair = { path: `${folder}/${name}`, from: from.item(index), to: to.item(oldIndex) };
        const wasPassedOver = this.#modeOf(pair.from.mode) === pair.to.mode;
        if (wasPassedOver && departures.hasOneLike(pair.to) && !leavesOut(pair.path, false)) this.#doubtful.push(pair);
      }
    }
  }

  async #compareContents(): Promise<void> {
    const paths = this.#doubtful.map(({ path }) => path);
    const [ours, theirs] = await Promise.all([this.source.checksums(paths), this.destination.checksums(paths)]);
    this.#doubtful.forEach(({ path, from, to }, index) => {
      if (ours[index] !== "" && ours[index] === theirs[index]) this.#keep(path, from, to);
      else this.#send(path, from, to);
    });
  }

  /** For a file whose content is right. */
  #keep(path: string, from: Item, to: Item): void {
    const mode = this.#modeOf(from.mode) === to.mode ? undefined : this.#modeOf(from.mode);
    const modifiedMs = haveSameTime(from, to) ? undefined : from.modifiedMs;
    if (mode === undefined && modifiedMs === undefined) return;
    if (to.shared) this.#send(path, from, to);
    else this.#plan.attributes.push({ path, mode, modifiedMs });
  }

  /**
   * A file that is replaced keeps its mode, so that is set first. One with other hard links would share the mode with them,
   * and in the guest the content too.
   */
  #send(path: string, from: Item, to: Item | undefined): void {
    const mode = this.#modeOf(from.mode);
    if (to?.shared && (to.mode !== mode || !this.destination.isHost)) this.#plan.removals.unshare(path);
    else if (to?.shared) this.#plan.modesAfterContent.push({ path, mode });
    else if (to && to.mode !== mode) this.#plan.attributes.push({ path, mode });
    this.#plan.files.push(toEntry(path, from, mode));
  }

  /** Setuid and setgid would hand the guest the rights of whoever syncs. */
  #modeOf(mode: number): number {
    return this.destination.isHost ? mode & 0o777 : mode;
  }
}

/** As a copy takes it. */
function toEntry(path: string, { size, modifiedMs, sparse, target }: Item, mode: number): Entry {
  return { ...entryOf(path, mode, timestampOf(modifiedMs)), size, sparse, target };
}

export function missing({ isHost, top }: Side): VMError {
  const path = toText(top);
  const message = `${isHost ? "on the host: " : ""}the source ${JSON.stringify(path)} does not exist`;
  return new VMError("NOT_FOUND", message, { errno: "ENOENT", path });
}
