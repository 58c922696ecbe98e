// Looks at the entries of directories, and packs what it finds as ScannedDirectory's `statuses`.
import { constants } from "node:fs";
import { type ByteString, FileStatuses, makeCallsForEach, packPaths, rowCall } from "@guestwire/linux";
import { SCANNED_FLAGS, SCANNED_STATUS_BYTES } from "@guestwire/protocol";
import type { Place } from "../files/place.ts";

const ROWS_AT_ONCE = 1024;
/** Where the fields of a struct statx lie, in words of 32 bits. They are read so because a bigint for each is slow. */
const STATX = { words: 64, mode: 7, size: 10, blocks: 12, changed: 24, modified: 28 };
const WORDS = SCANNED_STATUS_BYTES / 4;

/** Those of one directory, in the order of its names. */
export class Statuses {
  constructor(
    /** 0 for each name, or minus an errno. */
    readonly results: number[],
    private readonly words: Uint32Array,
  ) {}

  /** The length of its target, if the entry is a symbolic link. */
  linkBytes(index: number): number | undefined {
    const format = (this.words[index * WORDS + 5] as number) & constants.S_IFMT;
    return format === constants.S_IFLNK ? this.words[index * WORDS] : undefined;
  }

  /** Closes the gap that vanished entries have left. */
  move(from: number, to: number): void {
    if (from !== to) this.words.copyWithin(to * WORDS, from * WORDS, (from + 1) * WORDS);
  }

  first(count: number): Uint8Array {
    return new Uint8Array(this.words.buffer, this.words.byteOffset, count * SCANNED_STATUS_BYTES);
  }
}

export async function statusesOf(top: Place, directories: { fd: number; names: ByteString[] }[]): Promise<Statuses[]> {
  const names: ByteString[] = [];
  const fds: number[] = [];
  for (const directory of directories)
    for (const name of directory.names) {
      names.push(name);
      fds.push(directory.fd);
    }
  const packed = new Uint32Array(names.length * WORDS);
  const results: number[] = [];
  const room = new FileStatuses(Math.min(names.length, ROWS_AT_ONCE));
  const found = new Uint32Array(room.memory.buffer);
  for (let start = 0; start < names.length; start += ROWS_AT_ONCE) {
    const some = names.slice(start, start + ROWS_AT_ONCE);
    const look = rowCall.statusAt(fds.slice(start, start + ROWS_AT_ONCE), packPaths(some), false, room);
    results.push(...(await makeCallsForEach(some.length, [look], top.credentials)));
    for (let row = 0; row < some.length; row++) pack(found, row * STATX.words, packed, (start + row) * WORDS);
  }
  let end = 0;
  return directories.map(({ names: { length } }) => {
    end += length;
    return new Statuses(results.slice(end - length, end), packed.subarray((end - length) * WORDS, end * WORDS));
  });
}

/** Both x64 and arm64 are little-endian, as the schema is. */
function pack(found: Uint32Array, from: number, packed: Uint32Array, to: number): void {
  const word = (index: number): number => found[from + index] as number;
  const size = word(STATX.size) + word(STATX.size + 1) * 2 ** 32;
  const allocated = (word(STATX.blocks) + word(STATX.blocks + 1) * 2 ** 32) * 512;
  const mode = word(STATX.mode) & 0xffff;
  const sparse = (mode & constants.S_IFMT) === constants.S_IFREG && allocated < size;
  const stamped = word(STATX.changed) !== word(STATX.modified) || word(STATX.changed + 2) !== word(STATX.modified + 2);
  packed[to] = word(STATX.size);
  packed[to + 1] = word(STATX.size + 1);
  for (let part = 0; part < 3; part++) packed[to + 2 + part] = word(STATX.modified + part);
  packed[to + 5] = mode | (((sparse ? SCANNED_FLAGS.sparse : 0) | (stamped ? SCANNED_FLAGS.stamped : 0)) << 16);
}
