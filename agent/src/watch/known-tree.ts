// The names that a watch knows under its path, and the inotify watch on each folder.
//
// Knowing the names distinguishes a new file from a replaced one, because the kernel reports both as the same rename. A
// name is added only when a listing or an event shows it, so events about unnamed files (O_TMPFILE) match nothing.
import type { ByteString } from "@guestwire/linux";
import { Fault, limitFacts, quote } from "../fault.ts";
import { toText } from "../files/byte-strings.ts";
import type { PathAccess } from "../files/path-access.ts";

/** The memory for a name and for a folder, not counting their text. */
const NAME_BYTES = 96;
const FOLDER_BYTES = 512;
/** The most of the budget that one watch's names may take. */
const BUDGET_SHARE = 1 / 4;

export interface Folder {
  /** Relative to the watched path, and empty for that path itself. */
  readonly path: ByteString;
  readonly entries: Map<ByteString, Folder | "file">;
  /** The kernel's watch descriptor, if the folder is watched. */
  wd: number | undefined;
}

export function pathIn(folder: Folder, name: ByteString): ByteString {
  return folder.path === "" ? name : `${folder.path}/${name}`;
}

export class KnownTree {
  /** The watched path. If that is a file, this has no entries. */
  readonly root: Folder = { path: "", entries: new Map(), wd: undefined };
  /** The folders that are not watched because the user may not read them. */
  readonly denied = new Set<Folder>();
  /**
   * The folders with each watch descriptor. One directory can appear at several paths: through a bind mount, or while
   * the event for its move is still unread.
   */
  readonly #byWd = new Map<number, Folder[]>();
  #bytes = 0;

  constructor(private readonly access: PathAccess) {}

  foldersOf(wd: number): readonly Folder[] {
    return this.#byWd.get(wd) ?? [];
  }

  setWatched(folder: Folder, wd: number): void {
    folder.wd = wd;
    this.#byWd.set(wd, [...this.foldersOf(wd), folder]);
  }

  /** Adds a name that the folder does not have yet. Throws if there is no memory for it. */
  add(parent: Folder, name: ByteString, isDirectory: boolean): Folder | "file" {
    const entry = isDirectory ? { path: pathIn(parent, name), entries: new Map(), wd: undefined } : "file";
    this.#charge(bytesOf(name, entry));
    parent.entries.set(name, entry);
    return entry;
  }

  /** Forgets a name and all below it. Returns the watch descriptors that no folder needs any more. */
  remove(parent: Folder, name: ByteString): number[] {
    const entry = parent.entries.get(name);
    if (!entry) return [];
    parent.entries.delete(name);
    this.#refund(bytesOf(name, entry));
    return entry === "file" ? [] : this.empty(entry);
  }

  /** Like `remove`, but the folder itself stays in the tree, unwatched. */
  empty(top: Folder): number[] {
    const unused: number[] = [];
    const waiting = [top];
    let bytes = 0;
    for (let folder = waiting.pop(); folder; folder = waiting.pop()) {
      for (const [name, entry] of folder.entries) {
        bytes += bytesOf(name, entry);
        if (entry !== "file") waiting.push(entry);
      }
      folder.entries.clear();
      this.denied.delete(folder);
      const { wd } = folder;
      if (wd !== undefined && this.setUnwatched(folder, wd)) unused.push(wd);
    }
    this.#refund(bytes);
    return unused;
  }

  /** Returns whether it was the last folder with that watch descriptor. */
  setUnwatched(folder: Folder, wd: number): boolean {
    const others = this.foldersOf(wd).filter((each) => each !== folder);
    folder.wd = undefined;
    if (others.length > 0) this.#byWd.set(wd, others);
    else this.#byWd.delete(wd);
    return others.length === 0;
  }

  #charge(bytes: number): void {
    const { budget, path } = this.access;
    if (this.#bytes + bytes > budget.limit * BUDGET_SHARE) {
      const problem = `the names under ${quote(toText(path))} take more than a quarter of memory_budget_bytes (${budget.limit})`;
      const facts = limitFacts("memoryBudgetBytes", budget.limit);
      throw new Fault("QUOTA_EXCEEDED", `${problem}: exclude large folders, or watch a smaller one`, facts);
    }
    if (!budget.fits(bytes, "result")) throw budget.shortage(this.#bytes + bytes, "this watch");
    this.#bytes += bytes;
    budget.add(bytes);
  }

  #refund(bytes: number): void {
    this.#bytes -= bytes;
    this.access.budget.add(-bytes);
  }
}

function bytesOf(name: ByteString, entry: Folder | "file"): number {
  return NAME_BYTES + name.length + (entry === "file" ? 0 : FOLDER_BYTES + entry.path.length);
}
