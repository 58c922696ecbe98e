// Reads directories for Find, with each entry's type, so that an entry that does not match costs no system call.
import { constants } from "node:fs";
import {
  AT_FDCWD,
  type ByteString,
  directoryEntries,
  FileStatus,
  fileCall,
  makeCallsForEach,
  packPaths,
  rowCall,
} from "@guestwire/linux";
import { eachGroupOfNames } from "./directory-names.ts";
import type { KeptNames } from "./kept-names.ts";
import { FAILED, type Place } from "./place.ts";
import { SortedNames } from "./sorted-names.ts";

/** A directory whose entries fit in this is read together with others. That is about 200 entries. */
export const SMALL_DIRECTORY_BYTES = 8 * 1024;
/** The most of the budget that one directory's names may take. */
const BUDGET_SHARE = 1 / 16;

/** The kernel's own form of all of a directory's entries, or minus an errno. */
export type FirstLook = Buffer | "large" | number;

/** An entry as one string, which sorts as its name does and can be kept among SortedNames. */
export function packEntry(name: ByteString, format: number): ByteString {
  return name + String.fromCharCode(0, format >> 12);
}

export function unpackEntry(packed: ByteString): { name: ByteString; format: number } {
  return { name: packed.slice(0, -2), format: packed.charCodeAt(packed.length - 1) << 12 };
}

function packedEntries(bytes: Buffer): ByteString[] {
  return directoryEntries(bytes).map(({ name, format }) => packEntry(name, format));
}

export class DirectoryReader {
  readonly #flags: number;

  constructor(
    private readonly root: Place,
    followsLinks: boolean,
    private readonly kept: KeptNames,
    /** Under this the names of large directories are kept for the next page. */
    private readonly key: string,
  ) {
    this.#flags = constants.O_RDONLY | constants.O_DIRECTORY | (followsLinks ? 0 : constants.O_NOFOLLOW);
  }

  /** Looks into all of the directories in one trip to a thread. */
  async look(paths: ByteString[]): Promise<FirstLook[]> {
    const memory = Buffer.alloc(paths.length * SMALL_DIRECTORY_BYTES);
    const offsets = Uint32Array.from(paths, (_, row) => row * SMALL_DIRECTORY_BYTES);
    const calls = [
      rowCall.open(packPaths(paths), this.#flags),
      ...rowCall.readWholeDirectory({ memory, offsets }, SMALL_DIRECTORY_BYTES),
    ];
    const results = await makeCallsForEach(paths.length, calls, this.root.credentials);
    return results.map((result, row) => {
      if (result === FAILED.ECANCELED) return "large";
      return result < 0 ? result : memory.subarray(offsets[row], offsets[row + 1]);
    });
  }

  /**
   * Gives `use` the directory's packed entries from the name `floor` on, in one part or in
   * several. `use` resolves with false to stop, and so does this.
   */
  async eachPart(
    directory: { path: ByteString; depth: number },
    look: Buffer | "large",
    floor: ByteString,
    use: (names: Iterator<ByteString>) => Promise<boolean>,
  ): Promise<boolean> {
    if (look !== "large") {
      const names = packedEntries(look).filter((name) => name > floor);
      return use(names.sort().values());
    }
    const key = `${this.key}/${directory.depth}`;
    for (let after: ByteString | undefined = floor; after !== undefined; ) {
      const { identity, names } = await this.#readLarge(this.root.at(directory.path), key, after);
      let stopped = false;
      try {
        stopped = !(await use(names.after(after)));
      } finally {
        if (stopped) this.kept.keep(key, identity, names);
        else names.release();
      }
      if (stopped) return false;
      after = names.ceiling;
    }
    return true;
  }

  #readLarge(place: Place, key: string, floor: ByteString): Promise<{ identity: string; names: SortedNames }> {
    return place.using(fileCall.open(AT_FDCWD, place.path, this.#flags), async (dir) => {
      const status = new FileStatus();
      await place.must(fileCall.status(dir, "", true, status));
      const { identity } = status;
      const kept = this.kept.take(key, identity, floor);
      if (kept) return { identity, names: kept };
      const names = new SortedNames(place.budget, place.budget.limit * BUDGET_SHARE, floor);
      try {
        await eachGroupOfNames(place, dir, (group) => names.add(group), packedEntries);
        names.pack();
        return { identity, names };
      } catch (error) {
        names.release();
        throw error;
      }
    });
  }
}
