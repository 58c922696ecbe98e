// Collects the paths that a sync removes from its destination. Excluded and ignored paths are protected from removal,
// and so are the folders that contain them.
import { VMError } from "../../error.ts";
import { toText } from "../copy/job.ts";

export interface Removal {
  path: string;
  isFolder: boolean;
}

export class Removals {
  /** The paths to remove. Until `settle` has run, the list still includes protected folders. */
  deleted: Removal[] = [];
  /** Files that are removed only to separate them from their other hard links, and are then sent again. */
  readonly unshared: Removal[] = [];
  /** The paths that must be removed, because the source has an entry of another type there. */
  readonly #required = new Set<string>();
  readonly #staying = new Set<string>();

  add(path: string, isFolder: boolean): void {
    this.deleted.push({ path, isFolder });
  }

  unshare(path: string): void {
    this.unshared.push({ path, isFolder: false });
  }

  /** Marks a path as one that must be removed. Call it before protecting anything at or under `path`. */
  require(path: string): void {
    this.#required.add(path);
  }

  /**
   * Keeps `path` and the folders above it, and throws if one of them must be removed. If only the destination's ignore
   * rules protect the path, its .gitignore files are kept too, or the next sync would delete the path.
   */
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
