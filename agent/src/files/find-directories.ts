// Reads directories for Find. It keeps each entry's type from getdents, so that an entry that does not match costs no
// further system call.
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
import { readSortedNames } from "./directory-names.ts";
import type { NameCache } from "./name-cache.ts";
import { FAILED, type PathAccess } from "./path-access.ts";
import type { SortedNames } from "./sorted-names.ts";

/** Directories whose entries fit in this size, which is about 200 entries, are read many at a time. */
export const SMALL_DIRECTORY_BYTES = 8 * 1024;
/** The most of the budget that one directory's names may take. */
const BUDGET_SHARE = 1 / 16;

/**
 * The result of the batched read of a directory: all its entries as getdents gave them, "large" if they did not fit, or
 * minus an errno.
 */
export type Preread = Buffer | "large" | number;

/** Packs an entry's name and type into one string, which sorts by the name and can be stored in `SortedNames`. */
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
    private readonly root: PathAccess,
    followsLinks: boolean,
    private readonly cache: NameCache,
    /** The key under which the names of large directories are cached for the next page. */
    private readonly key: string,
  ) {
    this.#flags = constants.O_RDONLY | constants.O_DIRECTORY | (followsLinks ? 0 : constants.O_NOFOLLOW);
  }

  /** Tries to read all of the directories in one round trip to a worker thread. */
  async preread(paths: ByteString[]): Promise<Preread[]> {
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
   * Passes the directory's packed entries to `use` in order, starting at the name `floor`. A large directory may take
   * several calls. If `use` resolves with false, this stops and resolves with false too.
   */
  async eachPart(
    directory: { path: ByteString; depth: number },
    preread: Buffer | "large",
    floor: ByteString,
    use: (names: Iterator<ByteString>) => Promise<boolean>,
  ): Promise<boolean> {
    if (preread !== "large") {
      const names = packedEntries(preread).filter((name) => name > floor);
      return use(names.sort().values());
    }
    const key = `${this.key}/${directory.depth}`;
    for (let after: ByteString | undefined = floor; after !== undefined; ) {
      const { identity, names } = await this.#readLarge(this.root.at(directory.path), key, after);
      let stopped = false;
      try {
        stopped = !(await use(names.after(after)));
      } finally {
        if (stopped) this.cache.keep(key, identity, names);
        else names.release();
      }
      if (stopped) return false;
      after = names.ceiling;
    }
    return true;
  }

  #readLarge(access: PathAccess, key: string, floor: ByteString): Promise<{ identity: string; names: SortedNames }> {
    return access.withOpen(fileCall.open(AT_FDCWD, access.path, this.#flags), async (dir) => {
      const status = new FileStatus();
      await access.must(fileCall.status(dir, "", true, status));
      const { identity } = status;
      const cached = this.cache.take(key, identity, floor);
      if (cached) return { identity, names: cached };
      return { identity, names: await readSortedNames(access, dir, BUDGET_SHARE, floor, packedEntries) };
    });
  }
}
