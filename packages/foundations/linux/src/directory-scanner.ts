// Reads many open directories at once. A sync has to stat every file of a tree, and both a round trip to a worker
// thread and a JavaScript object cost more than the system call itself. So the calls are batched, and the statuses are
// returned in the packed layout that sync.proto describes.

import { constants } from "node:fs";
import { type ByteString, fileCall, makeCalls } from "./file-calls.ts";
import { FileStatuses, makeCallsForEach, packPaths, rowCall } from "./file-rows.ts";
import { MAX_ROWS } from "./gen/addon.ts";
import type { Credentials } from "./spawn.ts";

/** The buffer size for one directory's entries. A directory that needs more is reported as "large". */
const NAMES_BUFFER_BYTES = 8 * 1024;
/** The offsets of fields in a struct statx, in 32-bit words. Reading them as words avoids a slow bigint for each. */
const STATX = { words: 64, links: 4, mode: 7, size: 10, blocks: 12, changed: 24, modified: 28 };
/** The size of a packed status, in 32-bit words. */
const WORDS = 6;

/**
 * The flag bits to set for a file with holes (`sparse`), an entry whose change time differs from its modification time
 * (`stamped`), and a file with several hard links (`shared`).
 */
export interface StatusFlags {
  sparse: number;
  stamped: number;
  shared: number;
}

/** The statuses of one directory's entries, in the order of its names. */
export class PackedStatuses {
  constructor(
    /** For each name, 0 if its status was read, and otherwise a negated errno. */
    readonly results: number[],
    private readonly words: Uint32Array,
  ) {}

  /** Returns the length of the entry's target, if the entry is a symbolic link. */
  linkBytes(index: number): number | undefined {
    const format = (this.words[index * WORDS + 5] as number) & constants.S_IFMT;
    return format === constants.S_IFLNK ? this.words[index * WORDS] : undefined;
  }

  /** Copies a status to another index, to close the gap left by entries that were deleted during the scan. */
  move(from: number, to: number): void {
    if (from !== to) this.words.copyWithin(to * WORDS, from * WORDS, (from + 1) * WORDS);
  }

  first(count: number): Uint8Array {
    return new Uint8Array(this.words.buffer, this.words.byteOffset, count * WORDS * 4);
  }
}

/** A scanner reuses its buffers, so each call must finish before the next one begins. */
export class DirectoryScanner {
  readonly #names: Buffer;
  readonly #rows: number;
  readonly #statuses: FileStatuses;

  constructor(
    maxDirectories: number,
    private readonly flags: StatusFlags,
    private readonly credentials: Credentials | undefined,
  ) {
    this.#names = Buffer.allocUnsafeSlow(maxDirectories * NAMES_BUFFER_BYTES);
    this.#rows = Math.min(MAX_ROWS, maxDirectories * 16);
    this.#statuses = new FileStatuses(this.#rows);
  }

  /** Returns, for each directory, its sorted names, minus an errno, or "large" if the caller must read it by itself. */
  async names(fds: number[]): Promise<(ByteString[] | number | "large")[]> {
    // Only a second getdents, which returns 0, shows that the first one returned every entry.
    const spare = Buffer.allocUnsafe(512);
    const reads = fds.flatMap((fd, index) => {
      const buffer = this.#names.subarray(index * NAMES_BUFFER_BYTES, (index + 1) * NAMES_BUFFER_BYTES);
      return [fileCall.readDirectory(fd, buffer), fileCall.readDirectory(fd, spare)];
    });
    const lengths = await makeCalls(reads, this.credentials, "go on");
    return fds.map((fd, index) => {
      const [length, further] = [lengths[2 * index] as number, lengths[2 * index + 1] as number];
      if (fd < 0) return fd;
      if (length < 0 || further < 0) return Math.min(length, further);
      const start = index * NAMES_BUFFER_BYTES;
      return further > 0 ? "large" : namesIn(this.#names.toString("latin1", start, start + length));
    });
  }

  async statuses(directories: { fd: number; names: ByteString[] }[]): Promise<PackedStatuses[]> {
    const names: ByteString[] = [];
    const fds: number[] = [];
    for (const directory of directories)
      for (const name of directory.names) {
        names.push(name);
        fds.push(directory.fd);
      }
    const packed = new Uint32Array(names.length * WORDS);
    const results: number[] = [];
    const found = new Uint32Array(this.#statuses.memory.buffer);
    for (let start = 0; start < names.length; start += this.#rows) {
      const some = names.slice(start, start + this.#rows);
      const stat = rowCall.statusAt(fds.slice(start, start + this.#rows), packPaths(some), false, this.#statuses);
      results.push(...(await makeCallsForEach(some.length, [stat], this.credentials)));
      for (let row = 0; row < some.length; row++)
        pack(found, row * STATX.words, packed, (start + row) * WORDS, this.flags);
    }
    let end = 0;
    return directories.map(({ names: { length } }) => {
      end += length;
      return new PackedStatuses(results.slice(end - length, end), packed.subarray((end - length) * WORDS, end * WORDS));
    });
  }
}

/**
 * Like `entryNames`, but sorted. The names are slices of one string, which is faster, but keeps the whole string alive.
 */
function namesIn(entries: ByteString): ByteString[] {
  const names: ByteString[] = [];
  for (let at = 0; at < entries.length; at += entries.charCodeAt(at + 16) | (entries.charCodeAt(at + 17) << 8)) {
    const name = entries.slice(at + 19, entries.indexOf("\0", at + 19));
    if (name !== "." && name !== "..") names.push(name);
  }
  return names.sort();
}

/**
 * Packs a statx result into the schema's layout. No bytes are swapped, since x64, arm64 and that layout are all
 * little-endian.
 */
function pack(found: Uint32Array, from: number, packed: Uint32Array, to: number, flags: StatusFlags): void {
  const mode = (found[from + STATX.mode] as number) & 0xffff;
  const [changed, modified] = [from + STATX.changed, from + STATX.modified];
  let set = found[changed] !== found[modified] || found[changed + 2] !== found[modified + 2] ? flags.stamped : 0;
  if ((mode & constants.S_IFMT) === constants.S_IFREG) {
    if (twoWords(found, from + STATX.blocks) * 512 < twoWords(found, from + STATX.size)) set |= flags.sparse;
    if (found[from + STATX.links] !== 1) set |= flags.shared;
  }
  for (let word = 0; word < 2; word++) packed[to + word] = found[from + STATX.size + word] as number;
  for (let word = 0; word < 3; word++) packed[to + 2 + word] = found[modified + word] as number;
  packed[to + 5] = mode | (set << 16);
}

function twoWords(words: Uint32Array, at: number): number {
  return (words[at] as number) + (words[at + 1] as number) * 2 ** 32;
}
