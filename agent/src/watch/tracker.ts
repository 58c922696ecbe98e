// Turns inotify's events into the protocol's, and keeps every folder of the tree watched.
//
// inotify watches one directory at a time, and its events are read some time after they happen. Three rules make that
// safe:
//
// - A folder is watched first and listed afterwards, so each of its names appears in the listing, in an event, or in
//   both. An event that only repeats what is already known is ignored.
// - A renamed folder is forgotten, and listed again under its new name. So anything that was missed because a path was
//   out of date is picked up when the rename's event is processed.
// - The watched path is opened again before each group of events is applied. If a different file is there now, the
//   events concern the old one, and are dropped with it.
import { type ByteString, IN, type InotifyEvent } from "@guestwire/linux";
import type { FileEventTypeName, Globs } from "@guestwire/protocol";
import { isTemporaryName } from "../files/change.ts";
import type { LoggedEvent } from "./event-log.ts";
import { type Folder, KnownTree, pathIn } from "./known-tree.ts";
import type { Obstacle, Opened, WatchedFiles } from "./watched-files.ts";

/** How many folders are listed at once. */
const LISTING_WIDTH = 4;

export interface Scope {
  recursive: boolean;
  excludes: Globs;
}

/** Whether the names that a listing finds are reported to the watch's readers as created. */
type Findings = "report" | "keep quiet";

export class Tracker {
  /** What was at the watched path when it was last opened. */
  rootState: "directory" | "file" | Obstacle = "gone";
  readonly #tree: KnownTree;
  #stopped = false;

  constructor(
    private readonly files: WatchedFiles,
    private readonly scope: Scope,
    private readonly onEvent: (event: LoggedEvent) => void,
  ) {
    this.#tree = new KnownTree(files.access);
  }

  /** Starts watching the files that exist now, without reporting any of them as created. */
  start(): Promise<void> {
    return this.files.withRoot((root) => this.#adoptRoot(root, "keep quiet"));
  }

  /**
   * Applies a group of events. With none, it only checks whether the watched path is still the same file. Calls must
   * not overlap.
   */
  update(events: InotifyEvent[]): Promise<void> {
    return this.files.withRoot(async (root) => {
      const same = typeof root === "string" ? root === this.rootState : root.wd === this.#tree.root.wd;
      if (!same) return this.#replaceRoot(root);
      for (const event of events)
        for (const folder of this.#tree.foldersOf(event.wd))
          if (folder.wd === event.wd && !this.#stopped) await this.#apply(folder, event);
    });
  }

  /** Makes a running `start` or `update` return soon. */
  stop(): void {
    this.#stopped = true;
  }

  /** Releases the tree's memory. No other method may be running. */
  release(): void {
    this.#tree.empty(this.#tree.root);
  }

  async #replaceRoot(root: Opened | Obstacle): Promise<void> {
    const [before, now] = [this.rootState, stateOf(root)];
    const unused = this.#tree.empty(this.#tree.root);
    await this.files.unwatch(unused.filter((wd) => typeof root === "string" || wd !== root.wd));
    if (before === "denied" || now === "denied") {
      await this.#adoptRoot(root, "keep quiet");
      return this.#report("overflow", "", before === "directory" || now === "directory");
    }
    if (before === "file" && now === "file") this.#report("modified", "", false);
    else {
      if (before !== "gone") this.#report("removed", "", before === "directory");
      if (now !== "gone") this.#report("created", "", now === "directory");
    }
    await this.#adoptRoot(root, "report");
  }

  async #adoptRoot(root: Opened | Obstacle, findings: Findings): Promise<void> {
    this.rootState = stateOf(root);
    if (typeof root === "string") return;
    if (root.isDirectory) await this.#watchTree(this.#tree.root, findings);
    else this.#tree.setWatched(this.#tree.root, root.wd);
    await this.#unwatchIfUnused(root.wd);
  }

  async #apply(folder: Folder, { wd, mask, name }: InotifyEvent): Promise<void> {
    if (name === "") {
      if (mask & IN.UNMOUNT) await this.#watchAnew(folder);
      else if (mask & IN.IGNORED) this.#tree.setUnwatched(folder, wd);
      // Only the root's own change is handled here, because any other folder's change is also reported in its parent.
      else if (mask & (IN.MODIFY | IN.ATTRIB) && folder === this.#tree.root) await this.#changed(folder);
      return;
    }
    const known = folder.entries.get(name);
    if (mask & IN.MOVED_TO || (mask & IN.CREATE && !known)) return this.#arrived(folder, name, (mask & IN.ISDIR) !== 0);
    if (!known || mask & IN.CREATE) return;
    if (mask & IN.DELETE) return this.#left(folder, name);
    if (mask & IN.MOVED_FROM) {
      // When two names are exchanged atomically, this is the last event for one of them, although that name still
      // exists.
      const isDirectory = await this.files.isDirectory(pathIn(folder, name));
      return isDirectory === undefined ? this.#left(folder, name) : this.#arrived(folder, name, isDirectory);
    }
    if (known === "file") this.#report("modified", pathIn(folder, name), false);
    else await this.#changed(known);
  }

  async #arrived(parent: Folder, name: ByteString, isDirectory: boolean): Promise<void> {
    if (parent.entries.get(name) === "file" && !isDirectory)
      return this.#report("modified", pathIn(parent, name), false);
    await this.#left(parent, name);
    const folder = this.#add(parent, name, isDirectory, "report");
    if (folder) await this.#watchTree(folder, "report");
  }

  async #left(parent: Folder, name: ByteString): Promise<void> {
    const known = parent.entries.get(name);
    if (!known) return;
    this.#report("removed", pathIn(parent, name), known !== "file");
    await this.files.unwatch(this.#tree.remove(parent, name));
  }

  /**
   * Handles a change to a folder's attributes. A new mode or owner may give the user access to it and the folders below
   * it, or take that away.
   */
  async #changed(folder: Folder): Promise<void> {
    const { root, denied } = this.#tree;
    this.#report("modified", folder.path, this.rootState === "directory");
    if (!this.scope.recursive) return;
    if (folder !== root) await this.#checkAccess(folder);
    for (const below of [...denied].filter(({ path }) => path.startsWith(pathIn(folder, ""))))
      await this.#checkAccess(below);
  }

  async #checkAccess(folder: Folder): Promise<void> {
    const now = await this.files.withDirectory(folder.path, (found) => (typeof found === "string" ? found : found.wd));
    if (now === folder.wd || (now === "denied" && this.#tree.denied.has(folder))) return;
    // The event for its removal or rename is still to come. Until then the folder is not watched, because nothing shows
    // that the user may read it.
    if (now === "gone") await this.files.unwatch(this.#tree.empty(folder));
    else await this.#watchAnew(folder);
    if (typeof now === "number") await this.#unwatchIfUnused(now);
  }

  /**
   * Opening a directory adds a watch on it. If it moved away before it could be listed, that watch must be removed
   * again.
   */
  async #unwatchIfUnused(wd: number): Promise<void> {
    if (this.#tree.foldersOf(wd).length === 0) await this.files.unwatch([wd]);
  }

  /**
   * Lists a folder again, and reports an overflow for it. This is for when its visible content has changed without an
   * event for each name.
   */
  async #watchAnew(folder: Folder): Promise<void> {
    await this.files.unwatch(this.#tree.empty(folder));
    await this.#watchTree(folder, "keep quiet");
    this.#report("overflow", folder.path, true);
  }

  /** Watches and lists a folder that is empty in the known tree, and every folder below it. */
  async #watchTree(top: Folder, findings: Findings): Promise<void> {
    const waiting = [top];
    while (waiting.length > 0 && !this.#stopped) {
      const group = waiting.splice(-LISTING_WIDTH).map((folder) => this.#watchFolder(folder, findings, waiting));
      for (const outcome of await Promise.allSettled(group)) if (outcome.status === "rejected") throw outcome.reason;
    }
  }

  #watchFolder(folder: Folder, findings: Findings, waiting: Folder[]): Promise<void> {
    return this.files.withDirectory(folder.path, async (opened) => {
      if (opened === "denied") this.#tree.denied.add(folder);
      if (typeof opened === "string") return;
      this.#tree.setWatched(folder, opened.wd);
      await this.files.list(opened.fd, (name, isDirectory) => {
        // A listing can return a name twice, if the file is removed and created again during the listing.
        const below = folder.entries.has(name) ? undefined : this.#add(folder, name, isDirectory, findings);
        if (below) waiting.push(below);
      });
    });
  }

  /** Returns the new entry if it is a folder that must be watched too. */
  #add(parent: Folder, name: ByteString, isDirectory: boolean, findings: Findings): Folder | undefined {
    const path = pathIn(parent, name);
    if (isTemporaryName(name) || this.scope.excludes.matches(path, isDirectory)) return undefined;
    const entry = this.#tree.add(parent, name, isDirectory);
    if (findings === "report") this.#report("created", path, isDirectory);
    return entry !== "file" && this.scope.recursive ? entry : undefined;
  }

  #report(type: FileEventTypeName, path: ByteString, isDirectory: boolean): void {
    this.onEvent({ type, path, isDirectory });
  }
}

function stateOf(root: Opened | Obstacle): Tracker["rootState"] {
  if (typeof root === "string") return root;
  return root.isDirectory ? "directory" : "file";
}
