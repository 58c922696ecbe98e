// The entries of one folder. Their statuses (size, time, mode and flags) stay packed in the binary layout that
// sync.proto defines. Most files of a tree are unchanged, and creating an object for each would take longer than all
// the rest of the sync.
import { constants, type Stats } from "node:fs";
import { SCANNED_FLAGS as FLAGS, SCANNED_STATUS_BYTES } from "@guestwire/protocol";
import { brokenReply } from "../../error.ts";

/** The byte offset of each field in a packed status. */
const AT = { size: 0, seconds: 8, nanos: 16, mode: 20, flags: 22 };
/** Times closer than this count as equal, because Node sets a file's time only to the microsecond. */
export const SAME_TIME_MS = 0.002;
/** The years 1 to 9999, which is the range of a protobuf Timestamp. */
const [EARLIEST_MS, LATEST_MS] = [-62_135_596_800_000, 253_402_300_799_000];

export interface Item {
  type: "file" | "folder" | "link" | "other";
  size: number;
  /** The permission bits: the low 12 bits of the mode. */
  mode: number;
  modifiedMs: number;
  sparse: boolean;
  /** True for a file with other hard links, which may lie outside the tree. */
  shared: boolean;
  /** A symbolic link's target. It is empty for anything else. */
  target: string;
}

export class Listing {
  /** The text of the folder's own ignore rules. */
  rules = "";
  isRepository = false;
  readonly #statuses: DataView;
  /** The targets of symbolic links, indexed like `names`. */
  #targets: string[] | undefined;

  constructor(
    /** The entries' names, sorted by their bytes. */
    readonly names: string[],
    statuses: Uint8Array,
  ) {
    this.#statuses = new DataView(statuses.buffer, statuses.byteOffset, statuses.length);
  }

  /** Fills in the link targets by calling `targetOf` for each link, in order. It must run before `item` is used. */
  findTargets(targetOf: (name: string) => string): void {
    for (let index = 0; index < this.names.length; index++) {
      if (typeOf(this.#statuses.getUint16(index * SCANNED_STATUS_BYTES + AT.mode, true)) !== "link") continue;
      this.#targets ??= [];
      this.#targets[index] = targetOf(this.names[index] as string);
    }
  }

  item(index: number): Item {
    const [view, at] = [this.#statuses, index * SCANNED_STATUS_BYTES];
    const [mode, flags] = [view.getUint16(at + AT.mode, true), view.getUint16(at + AT.flags, true)];
    const type = typeOf(mode);
    return {
      type,
      size: type === "file" ? this.size(index) : 0,
      mode: mode & 0o7777,
      modifiedMs: toMs(Number(view.getBigInt64(at + AT.seconds, true)), view.getUint32(at + AT.nanos, true)),
      sparse: (flags & FLAGS.sparse) !== 0,
      shared: (flags & FLAGS.shared) !== 0,
      target: this.#targets?.[index] ?? "",
    };
  }

  /** Returns an entry's size, which is meaningful only for a file. It is far cheaper than `item`. */
  size(index: number): number {
    const at = index * SCANNED_STATUS_BYTES + AT.size;
    return this.#statuses.getUint32(at, true) + this.#statuses.getUint32(at + 4, true) * 2 ** 32;
  }

  /** The low 12 bits of an entry's mode. */
  mode(index: number): number {
    return this.#statuses.getUint16(index * SCANNED_STATUS_BYTES + AT.mode, true) & 0o7777;
  }

  /**
   * Returns whether two entries are files whose equal sizes and times imply equal content. Two kinds of equal time
   * prove nothing. A time of whole seconds was probably set by an archive or a package manager. And if neither file has
   * had its time set explicitly, as a sync does (the `stamped` flag), then two programs merely wrote in the same clock
   * tick.
   */
  looksSame(index: number, other: Listing, otherIndex: number): boolean {
    const ours = this.#statuses;
    const theirs = other.#statuses;
    const at = index * SCANNED_STATUS_BYTES;
    const otherAt = otherIndex * SCANNED_STATUS_BYTES;
    for (let word = AT.size; word < AT.nanos; word += 4)
      if (ours.getInt32(at + word, true) !== theirs.getInt32(otherAt + word, true)) return false;
    const nanos = ours.getUint32(at + AT.nanos, true);
    if (nanos === 0 || Math.abs(nanos - theirs.getUint32(otherAt + AT.nanos, true)) >= SAME_TIME_MS * 1e6) return false;
    const flags = ours.getUint16(at + AT.flags, true) | theirs.getUint16(otherAt + AT.flags, true);
    return (
      (flags & FLAGS.stamped) !== 0 &&
      typeOf(ours.getUint16(at + AT.mode, true)) === "file" &&
      typeOf(theirs.getUint16(otherAt + AT.mode, true)) === "file"
    );
  }
}

/** Packs Node's `Stats` into the layout of sync.proto, for entries that the addon did not list. */
export function packStatuses(entries: Stats[]): Uint8Array {
  const packed = Buffer.alloc(entries.length * SCANNED_STATUS_BYTES);
  entries.forEach(({ size, mode, mtimeMs, ctimeMs, blocks, nlink }, index) => {
    const at = index * SCANNED_STATUS_BYTES;
    const { seconds, nanos } = timestampOf(mtimeMs);
    const ofFile = (blocks * 512 < size ? FLAGS.sparse : 0) | (nlink > 1 ? FLAGS.shared : 0);
    packed.writeBigUInt64LE(BigInt(size), at + AT.size);
    packed.writeBigInt64LE(seconds, at + AT.seconds);
    packed.writeUInt32LE(nanos, at + AT.nanos);
    packed.writeUInt16LE(mode & 0xffff, at + AT.mode);
    packed.writeUInt16LE(
      (ctimeMs === mtimeMs ? 0 : FLAGS.stamped) | (typeOf(mode) === "file" ? ofFile : 0),
      at + AT.flags,
    );
  });
  return packed;
}

export function haveSameTime(one: Item, other: Item): boolean {
  return Math.abs(one.modifiedMs - other.modifiedMs) < SAME_TIME_MS;
}

export function toMs(seconds: number, nanos: number): number {
  if (nanos < 0 || nanos >= 1e9) throw brokenReply(`it gave a time with ${nanos} nanoseconds`);
  return Math.min(LATEST_MS, Math.max(EARLIEST_MS, seconds * 1000 + nanos / 1e6));
}

export function timestampOf(ms: number): { seconds: bigint; nanos: number } {
  const seconds = Math.floor(ms / 1000);
  return { seconds: BigInt(seconds), nanos: Math.min(999_999_999, Math.round((ms - seconds * 1000) * 1e6)) };
}

function typeOf(mode: number): Item["type"] {
  const format = mode & constants.S_IFMT;
  if (format === constants.S_IFREG) return "file";
  if (format === constants.S_IFDIR) return "folder";
  return format === constants.S_IFLNK ? "link" : "other";
}
