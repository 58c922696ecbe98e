// Walks a tree for one page of Find: depth first, and in name order within a directory.
//
// The only state that a page passes to the next is its position, which is the path of the last entry that it visited.
// The next page descends along that path again, and in each directory skips the names that sort before it. No
// descriptor stays open while a directory's entries are walked.
import { constants } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { AT_FDCWD, type ByteString, FileStatuses, makeCallsForEach, packPaths, rowCall } from "@guestwire/linux";
import { type GlobMatch, type Globs, isMatch } from "@guestwire/protocol";
import { Fault } from "../fault.ts";
import {
  type DirectoryReader,
  type Preread,
  packEntry,
  SMALL_DIRECTORY_BYTES,
  unpackEntry,
} from "./find-directories.ts";
import { FAILED, type PathAccess } from "./path-access.ts";

/** A page ends after this many entries or this much time, even if nothing has matched. */
const MAX_PAGE_STEPS = 50_000;
const MAX_PAGE_MS = 1000;
/** After this much time spent matching, the walk yields to the event loop. */
const TIME_SLICE_MS = 5;
/**
 * A directory's entries are processed in groups of this size, with at most GROUP_DIRECTORIES subdirectories in a group.
 */
const GROUP_ENTRIES = 256;
const GROUP_DIRECTORIES = 32;
/** The memory for one entry of a group, not counting its path. */
const ENTRY_BYTES = 200;
/** The errors that mean an entry was deleted, or is no longer the directory that it was listed as. */
const GONE = [FAILED.ENOENT, FAILED.ENOTDIR, FAILED.ELOOP];
/** The names that no wildcard matches and no listing contains. The empty name is the start of an absolute path. */
const UNLISTED = ["", ".", ".."];
const UNKNOWN_FORMAT = 0;

export interface Query {
  /** Absent if every entry matches. */
  globs: Globs | undefined;
  excludes: Globs;
  /** Whether the rules are a shell's: see `expand` in FindRequest. */
  expand: boolean;
  depth: number;
  /** The S_IF constant of the wanted file type. Absent if any type matches. */
  format: number | undefined;
  /** The absolute path of an entry. */
  locate(path: ByteString): ByteString;
}

export interface Hit {
  path: ByteString;
  /** The file type, as the directory listed it. */
  format: number;
  /** A negated errno, if this is a directory that could not be searched. */
  failure?: number;
}

interface Directory extends Pick<Query, "globs" | "excludes"> {
  /** The prefix of its entries' result paths. */
  prefix: ByteString;
  /** The absolute path. */
  path: ByteString;
  /** The depth of its entries, where the searched directory's own entries have depth 1. */
  depth: number;
}

interface Entry extends Hit {
  name: ByteString;
  match: GlobMatch;
  /** Under `expand`, this is also true for a symbolic link to a directory. */
  isDirectory: boolean;
  /** Set if the walk descends into this entry. */
  inside?: Directory;
  preread?: Preread;
}

export class Walk {
  /**
   * The path of the last entry that was visited, although its content may not have been. Undefined before the first
   * entry.
   */
  position: ByteString | undefined;
  #steps = 0;
  #isFull = false;
  readonly #beganAt = performance.now();
  #sliceBeganAt = this.#beganAt;

  constructor(
    private readonly root: PathAccess,
    private readonly query: Query,
    private readonly reader: DirectoryReader,
    /** Receives each result, and returns whether the page has room for more. */
    private readonly take: (hit: Hit) => boolean,
  ) {}

  /** Walks from just after an earlier page's `position`, and resolves with whether it reached the end of the tree. */
  async run(after: ByteString | undefined): Promise<boolean> {
    const { globs, excludes } = this.query;
    // The trailing slash makes the kernel follow a symbolic link at the top, as it does for ListDirectory.
    const top = { prefix: "", path: `${this.root.path}/`, depth: 1, globs, excludes };
    const [preread] = this.#needsListing(top) ? await this.reader.preread([top.path]) : [];
    if (typeof preread === "number") throw this.root.fault(preread);
    this.position = after;
    return this.#search(top, preread, after?.split("/") ?? []);
  }

  /**
   * `resume` holds the remaining components of the earlier page's position, if that position lies under this directory.
   */
  async #search(directory: Directory, preread: Buffer | "large" | undefined, resume: ByteString[]): Promise<boolean> {
    const floor = resume[0] ?? "";
    // Under `expand`, a literal name in the glob is tried directly, without listing the directory.
    const spelled = this.query.expand ? (directory.globs?.plainNames ?? []) : [];
    const unlisted = [...new Set(preread ? spelled.filter((name) => UNLISTED.includes(name)) : spelled)];
    const extra = unlisted.map((name) => packEntry(name, UNKNOWN_FORMAT)).filter((name) => name > floor);
    extra.sort();
    const walk = (names: Iterator<ByteString>): Promise<boolean> => this.#walkNames(directory, names, resume);
    if (preread && !(await this.reader.eachPart(directory, preread, floor, (names) => walk(merged(names, extra)))))
      return false;
    return extra.length === 0 || walk(extra.splice(0).values());
  }

  async #walkNames(directory: Directory, names: Iterator<ByteString>, resume: ByteString[]): Promise<boolean> {
    const { budget } = this.root;
    const waiting = parsed(names);
    for (let more = true; more; ) {
      // Subdirectories are not read ahead while descending to an earlier position, or when memory is short.
      const readsAhead = resume.length < 2 && budget.canGrow(GROUP_DIRECTORIES * SMALL_DIRECTORY_BYTES);
      const group: Entry[] = [];
      more = await this.#fill(group, directory, waiting, readsAhead ? GROUP_DIRECTORIES : 1);
      const heldBytes = group.reduce((sum, entry) => sum + bytesOf(entry), 0);
      if (!(await this.root.withMemory(heldBytes, () => this.#walkGroup(directory, group, resume)))) return false;
      resume = [];
    }
    return true;
  }

  /** Adds the next entries to `group`, and resolves with whether there may be more. */
  async #fill(
    group: Entry[],
    directory: Directory,
    waiting: Iterator<Listed>,
    maxDirectories: number,
  ): Promise<boolean> {
    for (let directories = 0; group.length < GROUP_ENTRIES && directories < maxDirectories; ) {
      const { done, value } = waiting.next();
      if (done) return false;
      const entry = this.#entryOf(directory, value.name, value.format, value.format === constants.S_IFDIR);
      group.push(entry);
      if (entry.inside || this.#needsStatus(entry)) directories++;
      if (performance.now() - this.#sliceBeganAt < TIME_SLICE_MS) continue;
      await setImmediate();
      this.#sliceBeganAt = performance.now();
      break;
    }
    return true;
  }

  async #walkGroup(directory: Directory, listed: Entry[], resume: ByteString[]): Promise<boolean> {
    const group = await this.#withFormats(directory, listed);
    const toRead = group.filter(({ inside }) => inside && this.#needsListing(inside));
    const prereads = await this.reader.preread(toRead.map(({ inside }) => (inside as Directory).path));
    for (const [row, entry] of toRead.entries()) entry.preread = prereads[row];

    for (const entry of group) {
      const wasVisited = entry.name === resume[0];
      if (!wasVisited) {
        if (this.#isOver()) return false;
        this.#visit(entry);
      }
      const { inside, preread } = entry;
      if (!inside || typeof preread === "number") continue;
      if (!(await this.#search(inside, preread, wasVisited ? resume.slice(1) : []).catch(unlessGone))) return false;
    }
    return true;
  }

  /** Whether the page must end. A page always visits at least one entry, so that every walk finishes eventually. */
  #isOver(): boolean {
    if (this.#isFull || this.#steps >= MAX_PAGE_STEPS) return true;
    return this.#steps > 0 && performance.now() - this.#beganAt > MAX_PAGE_MS;
  }

  #visit({ path, format, match, isDirectory, preread, failure: statusFailure }: Entry): void {
    const { expand, format: wanted = format } = this.query;
    this.position = path;
    this.#steps++;
    const failure = typeof preread === "number" ? preread : statusFailure;
    const isGone = failure !== undefined && GONE.includes(failure);
    const matches = isMatch(match, isDirectory) && format === wanted && format !== UNKNOWN_FORMAT;
    if (failure !== undefined && !isGone && !(expand && matches)) this.#isFull = !this.take({ path, format, failure });
    else if (matches) this.#isFull = !this.take({ path, format });
  }

  #entryOf(directory: Directory, name: ByteString, format: number, isDirectory: boolean): Entry {
    const path = directory.prefix + name;
    const entry: Entry = { name, path, format, isDirectory, match: "nothing" };
    const isListed = !UNLISTED.includes(name);
    if (isListed && !directory.excludes.exhausted && isMatch(directory.excludes.match(name), isDirectory)) return entry;
    entry.match = directory.globs?.match(name) ?? "anything";
    const mayHoldMore = isDirectory || format === UNKNOWN_FORMAT || (this.query.expand && format === constants.S_IFLNK);
    if (!mayHoldMore || directory.depth >= this.query.depth) return entry;
    const globs = directory.globs?.below(name, format === constants.S_IFLNK);
    if (globs?.exhausted) return entry;
    const excludes = isListed ? directory.excludes.below(name) : directory.excludes;
    entry.inside = { prefix: `${path}/`, path: this.query.locate(path), depth: directory.depth + 1, globs, excludes };
    return entry;
  }

  /**
   * Whether an entry needs a stat: some file systems list no types, and a shell-style glob follows links to
   * directories.
   */
  #needsStatus({ format, match, inside }: Entry): boolean {
    if (format === UNKNOWN_FORMAT) return match !== "nothing" || inside !== undefined;
    return this.query.expand && format === constants.S_IFLNK && (match === "directory" || inside !== undefined);
  }

  /** Stats each entry whose listed type is not enough, and returns the group with those entries corrected. */
  async #withFormats(directory: Directory, group: Entry[]): Promise<Entry[]> {
    const unclear = group.filter((entry) => this.#needsStatus(entry));
    if (unclear.length === 0) return group;
    const paths = packPaths(unclear.map(({ path }) => this.query.locate(path)));
    const [own, followed] = [new FileStatuses(unclear.length), new FileStatuses(unclear.length)];
    const calls = [rowCall.statusAt(AT_FDCWD, paths, false, own)];
    if (this.query.expand) calls.push(rowCall.statusAt(AT_FDCWD, paths, true, followed));
    const results = await makeCallsForEach(unclear.length, calls, this.root.credentials);
    return group.map((entry) => {
      const row = unclear.indexOf(entry);
      if (row < 0) return entry;
      // A failed stat leaves the status all zeros, which reads as UNKNOWN_FORMAT.
      const { format } = own.at(row);
      const isDirectory = format === constants.S_IFDIR || followed.at(row).format === constants.S_IFDIR;
      const known = this.#entryOf(directory, entry.name, format, isDirectory);
      const result = results[row] as number;
      const failure = result < 0 && this.#needsStatus(known) ? result : undefined;
      return { ...known, inside: isDirectory ? known.inside : undefined, failure };
    });
  }

  #needsListing({ globs }: Directory): boolean {
    return !this.query.expand || globs?.hasWildcard === true;
  }
}

type Listed = { name: ByteString; format: number };

/**
 * Unpacks sorted entries and drops duplicates. A name whose type changed while its directory was read may be listed
 * twice.
 */
function* parsed(names: Iterator<ByteString>): Iterator<Listed> {
  let previous: ByteString | undefined;
  for (let next = names.next(); !next.done; next = names.next()) {
    const entry = unpackEntry(next.value);
    if (entry.name !== previous) yield entry;
    previous = entry.name;
  }
}

/** Merges the sorted list `extra` into `names`, removing each name from `extra` as it is yielded. */
function* merged(names: Iterator<ByteString>, extra: ByteString[]): Iterator<ByteString> {
  for (let next = names.next(); !next.done; next = names.next()) {
    while (extra.length > 0 && (extra[0] as ByteString) < next.value) yield extra.shift() as ByteString;
    yield next.value;
  }
}

/**
 * Estimates an entry's memory. A subdirectory's buffer counts twice, because its entries exist both as raw bytes and as
 * strings.
 */
function bytesOf({ path, inside }: Entry): number {
  if (!inside) return ENTRY_BYTES + path.length;
  return (
    ENTRY_BYTES + 3 * path.length + 2 * SMALL_DIRECTORY_BYTES + inside.excludes.ownBytes + (inside.globs?.ownBytes ?? 0)
  );
}

/**
 * Ignores the error of a directory that has disappeared. A large directory is opened a second time, and may be gone by
 * then.
 */
function unlessGone(error: unknown): boolean {
  if (error instanceof Fault && ["ENOENT", "ENOTDIR", "ELOOP"].includes(error.facts.errno ?? "")) return true;
  throw error;
}
