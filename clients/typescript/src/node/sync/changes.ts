// Detects that the source of `keepInSync` has changed. The next pass of the sync finds out which files did.
import { type FSWatcher, watch } from "node:fs";
import { basename, dirname } from "node:path";
import type { FileEvent, Watch } from "../../api/watch.ts";
import { watchFiles } from "../../files/watch.ts";
import type { SyncRequest } from "../../host.ts";
import { toBytes, toName, toText } from "../copy/job.ts";
import { ignoringErrnos } from "../host-error.ts";
import { foldersBelowRoot } from "./host-rules.ts";
import { runPass } from "./pass.ts";
import type { WalkObserver } from "./plan.ts";
import { parentOf } from "./removals.ts";
import { Report } from "./report.ts";
import type { Excludes } from "./rules.ts";
import { GONE } from "./side.ts";

/** The guest's watch excludes at most this many ignored folders, and only those whose paths are this short. */
const MAX_UNWATCHED = 64;
const MAX_UNWATCHED_PATH = 400;

export interface Listener {
  changed(): void;
  failed(error: unknown): void;
}

export interface SourceWatch {
  /** Runs a pass. Every change from the start of the pass onwards is reported to the listener. */
  during<T>(pass: (observer: WalkObserver) => Promise<T>): Promise<T>;
  close(): Promise<void>;
}

/**
 * Watches a source on the host. Each folder is watched before it is listed, so no change falls in between. Every pass
 * creates all the watches again, since a folder may have been replaced.
 */
export class HostWatch implements SourceWatch {
  #watchers: FSWatcher[] = [];
  readonly #top: string;

  constructor(
    source: string,
    private readonly listener: Listener,
  ) {
    this.#top = toName(source);
  }

  async during<T>(pass: (observer: WalkObserver) => Promise<T>): Promise<T> {
    const earlier = this.#watchers.splice(0);
    const filters = new Map<string, Excludes>();
    try {
      return await pass({
        readingFile: () => {
          // Watch both. An editor's rename shows only in the folder, and a write through a link only on the file.
          this.#watch(dirname(this.#top), (name) => name === basename(this.#top));
          this.#watch(this.#top, () => true);
        },
        entering: (path) => {
          if (path === "") this.#watchAbove();
          this.#watch(this.#top + path, (name) => matters(`${path}/${name}`, filters.get(path)));
        },
        entered: (path, leavesOut) => void filters.set(path, leavesOut),
      });
    } finally {
      for (const watcher of earlier) watcher.close();
    }
  }

  async close(): Promise<void> {
    for (const watcher of this.#watchers.splice(0)) watcher.close();
  }

  /**
   * Watches the folders above the source, which may be a link that is retargeted, and whose parents' rules may change.
   */
  #watchAbove(): void {
    ignoringErrnos([...GONE, "EACCES"], () => {
      this.#watch(dirname(this.#top), (name) => name === basename(this.#top));
      for (const folder of foldersBelowRoot(this.#top)) this.#watch(dirname(folder), (name) => name === ".gitignore");
    });
  }

  #watch(path: string, isOfInterest: (name: string) => boolean): void {
    try {
      const watcher = watch(toBytes(path), { encoding: "latin1" }, (_type, name) => {
        if (!name || isOfInterest(name)) this.listener.changed();
      });
      // An error counts as a change. The next pass then watches the path again, or reports what is wrong.
      this.#watchers.push(watcher.on("error", () => this.listener.changed()));
    } catch (error) {
      if (!GONE.includes((error as NodeJS.ErrnoException).code ?? "")) throw error;
    }
  }
}

/**
 * Watches a source in the guest with one recursive watch that excludes the ignored folders. A dry run finds those
 * folders before the first pass, and the watch is replaced whenever a pass finds a different set.
 */
export class GuestWatch implements SourceWatch {
  #watch: Watch | undefined;
  #unwatched = "";
  #filters = new Map<string, Excludes>();

  constructor(
    private readonly request: SyncRequest,
    private readonly listener: Listener,
  ) {}

  async during<T>(pass: (observer: WalkObserver) => Promise<T>): Promise<T> {
    if (!this.#watch) {
      const dryRun = { ...this.request, options: { ...this.request.options, dryRun: true, checksum: false } };
      await this.#observe((observer) => runPass(dryRun, new Report(), observer));
    }
    return this.#observe(pass);
  }

  async close(): Promise<void> {
    await this.#watch?.close();
  }

  async #observe<T>(pass: (observer: WalkObserver) => Promise<T>): Promise<T> {
    const filters = new Map<string, Excludes>();
    const ignored: string[] = [];
    // The ignore rules may be changing, so no event is filtered out during a pass.
    this.#filters = new Map();
    const result = await pass({
      entered: (path, leavesOut) => void filters.set(path, leavesOut),
      leftOut: (path) => void ignored.push(path),
    });
    this.#filters = filters;
    await this.#leaveOut(ignored.filter(({ length }) => length <= MAX_UNWATCHED_PATH).slice(0, MAX_UNWATCHED));
    return result;
  }

  async #leaveOut(folders: string[]): Promise<void> {
    const exclude = folders.map((path) => `${toText(path).replace(/[\\*?[\]{},]/g, "\\$&")}/`);
    if (this.#watch && exclude.join("\0") === this.#unwatched) return;
    const { channel, source, options } = this.request;
    const { user, signal } = options;
    const earlier = this.#watch;
    this.#watch = await watchFiles(
      channel,
      source,
      { recursive: true, exclude, user, signal },
      new AbortController().signal,
    );
    this.#unwatched = exclude.join("\0");
    this.#follow(this.#watch).catch((error) => this.listener.failed(error));
    if (!earlier) return;
    await earlier.close();
    // Force another pass, to cover the events that the old watch had not delivered or had excluded.
    this.listener.changed();
  }

  async #follow(events: Watch): Promise<void> {
    for await (const event of events) if (this.#matters(event)) this.listener.changed();
  }

  #matters({ type, path, pathBytes, isDirectory }: FileEvent): boolean {
    if (type === "overflow" || isDirectory || pathBytes || path === ".") return true;
    const inTree = `/${toName(path)}`;
    return matters(inTree, this.#filters.get(parentOf(inTree)));
  }
}

/** Returns whether a change to `path` calls for a pass. A .gitignore always does, even if it is ignored itself. */
function matters(path: string, leavesOut: Excludes | undefined): boolean {
  return !leavesOut || path.endsWith("/.gitignore") || !(leavesOut(path, false) && leavesOut(path, true));
}
