// What a sync removes from its destination. What is excluded or ignored is protected, and so are the folders that hold it.
import { VMError } from "../../error.ts";
import { toText } from "../copy/job.ts";

export interface Removal {
  path: string;
  isFolder: boolean;
}

export class Removals {
  /** Complete once `settle` has run. */
  deleted: Removal[] = [];
  /** Files that are removed only to part them from their other hard links, and are then sent again. */
  readonly unshared: Removal[] = [];
  /** The paths at which the source has something of another type. */
  readonly #required = new Set<string>();
  readonly #staying = new Set<string>();

  add(path: string, isFolder: boolean): void {
    this.deleted.push({ path, isFolder });
  }

  unshare(path: string): void {
    this.unshared.push({ path, isFolder: false });
  }

  /** Must come before anything at or under `path` is protected. */
  require(path: string): void {
    this.#required.add(path);
  }

  /** What only the destination's rules protect also keeps those rules, or the next sync would delete it. */
  protect(path: string, byDestinationAlone: boolean): void {
    for (let at = path; at !== ""; at = parentOf(at)) {
      if (this.#required.has(at)) throw inTheWay(at, path);
      this.#staying.add(at);
      const rules = `${parentOf(at)}/.gitignore`;
      if (byDestinationAlone && !this.#required.has(rules)) this.#staying.add(rules);
    }
  }

  settle(): void {
    this.deleted = this.deleted.filter(({ path }) => this.#required.has(path) || !this.#staying.has(path));
  }
}

export function parentOf(path: string): string {
  return path.slice(0, path.lastIndexOf("/"));
}

export function notEmpty(folder: string): VMError {
  const path = toText(folder.slice(1));
  return new VMError(
    "INVALID_STATE",
    `${JSON.stringify(path)} has another type in the source, and replacing it would delete what it holds: remove it from the destination, or sync with delete`,
    { path },
  );
}

function inTheWay(replaced: string, protectedPath: string): VMError {
  const [outer, path] = [toText(replaced.slice(1)), toText(protectedPath.slice(1))];
  return new VMError(
    "INVALID_STATE",
    `${JSON.stringify(outer)} has another type in the source, and replacing it would delete ${JSON.stringify(path)}, which is ignored, excluded or a repository: remove that from the destination`,
    { path },
  );
}
