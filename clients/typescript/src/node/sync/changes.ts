// Learns that the source of `keepInSync` has changed. Which files did is for the next pass to find out.
import { type FSWatcher, watch } from "node:fs";
import { basename, dirname } from "node:path";
import type { FileEvent, Watch } from "../../api/watch.ts";
import { watchFiles } from "../../files/watch.ts";
import type { SyncRequest } from "../../host.ts";
import { toBytes, toName, toText } from "../copy/job.ts";
import { unless } from "../host-error.ts";
import { foldersBelowRoot } from "./host-rules.ts";
import { runPass } from "./pass.ts";
import type { WalkObserver } from "./plan.ts";
import { parentOf } from "./removals.ts";
import { Report } from "./report.ts";
import type { Excludes } from "./rules.ts";
import { GONE } from "./side.ts";

/** How many ignored folders the guest is told not to watch, and how long the path of each may be. */
const MAX_UNWATCHED = 64;
const MAX_UNWATCHED_PATH = 400;

export interface Listener {
  changed(): void;
  failed(error: unknown): void;
}

export interface SourceWatch {
  /** Runs a pass. Every change from its beginning on is told to the listener. */
  during<T>(pass: (observer: WalkObserver) => Promise<T>): Promise<T>;
  close(): Promise<void>;
}

/** Each folder is watched before it is listed. A pass makes all watches anew, since a folder may have been replaced. */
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
          // An editor replaces the file, which only its folder shows. If it is a link, only the file shows a write.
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

  /** The top may be a link that comes to lead elsewhere, and the rules of the folders above it may change. */
  #watchAbove(): void {
    unless([...GONE, "EACCES"], () => {
      this.#watch(dirname(this.#top), (name) => name === basename(this.#top));
      for (const folder of foldersBelowRoot(this.#top)) this.#watch(dirname(folder), (name) => name === ".gitignore");
    });
  }

  #watch(path: string, isOfInterest: (name: string) => boolean): void {
    try {
      const watcher = watch(toBytes(path), { encoding: "latin1" }, (_type, name) => {
        if (!name || isOfInterest(name)) this.listener.changed();
      });
      // The next pass makes another, or shows what is wrong.
      this.#watchers.push(watcher.on("error", () => this.listener.changed()));
    } catch (error) {
      if (!GONE.includes((error as NodeJS.ErrnoException).code ?? "")) throw error;
    }
  }
}

/** One recursive watch in the guest, which is replaced when other folders are ignored than it leaves out. */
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
    // The rules may be changing, so no event is passed over meanwhile.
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
    // This stands for the events that the earlier one still held, and for those that it left out.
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

/** Rules count even in a file that is itself ignored. */
function matters(path: string, leavesOut: Excludes | undefined): boolean {
  return !leavesOut || path.endsWith("/.gitignore") || !(leavesOut(path, false) && leavesOut(path, true));
}
