// Stat and ListDirectory.
import { isUtf8 } from "node:buffer";
import { constants } from "node:fs";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { AT_FDCWD, type ByteString, entryNames, FileStatus, fileCall } from "@guestwire/linux";
import { type FileInfoSchema, FileType, MAX_DIRECTORY_PAGE } from "@guestwire/protocol";
import { invalid } from "../fault.ts";
import { FAILED, type Place } from "./place.ts";

export type FileFacts = MessageInitShape<typeof FileInfoSchema>;

const DEFAULT_PAGE = 1000;
/** Entries are described this many at a time. */
const GROUP = 256;
/** A page ends early once its names and link targets pass this. */
const PAGE_BYTES_PER_ENTRY = 300;
const LINK_BYTES = 4096;
const LISTING_BYTES = 32 * 1024;
// A protobuf Timestamp holds the years 1 to 9999, and JSON cannot show another.
export const EARLIEST_SECONDS = -62_135_596_800n;
export const LATEST_SECONDS = 253_402_300_799n;

const TYPES: Record<number, [FileType, string]> = {
  [constants.S_IFREG]: [FileType.FILE, "a file"],
  [constants.S_IFDIR]: [FileType.DIRECTORY, "a directory"],
  [constants.S_IFLNK]: [FileType.SYMLINK, "a symbolic link"],
  [constants.S_IFIFO]: [FileType.FIFO, "a FIFO"],
  [constants.S_IFSOCK]: [FileType.SOCKET, "a socket"],
  [constants.S_IFCHR]: [FileType.CHARACTER_DEVICE, "a device"],
  [constants.S_IFBLK]: [FileType.BLOCK_DEVICE, "a device"],
};

export function describe(name: ByteString, status: FileStatus, target: ByteString = ""): FileFacts {
  const { size, mode, uid, gid, modified } = status;
  const [text, nameBytes] = bothForms(name);
  const [linkTarget, linkTargetBytes] = bothForms(target);
  const seconds =
    modified.seconds < EARLIEST_SECONDS
      ? EARLIEST_SECONDS
      : modified.seconds > LATEST_SECONDS
        ? LATEST_SECONDS
        : modified.seconds;
  const modifiedAt = { seconds, nanos: modified.nanos };
  return {
    name: text,
    nameBytes,
    type: TYPES[status.format]?.[0],
    size,
    mode,
    uid,
    gid,
    modifiedAt,
    linkTarget,
    linkTargetBytes,
  };
}

export function requireRegular(place: Place, status: FileStatus): void {
  if (status.format === constants.S_IFREG) return;
  if (status.format === constants.S_IFDIR) throw place.fault(FAILED.EISDIR, "it is a directory");
  const kind = TYPES[status.format]?.[1] ?? "something else";
  throw place.fault(FAILED.EINVAL, `it is ${kind} and not a regular file; use a command, such as cat`);
}

export async function stat(place: Place, follow: boolean): Promise<FileFacts> {
  const status = new FileStatus();
  await place.must(fileCall.status(AT_FDCWD, place.path, follow, status));
  const [target] = status.format === constants.S_IFLNK ? await readLinks(place, AT_FDCWD, [place.path]) : [];
  return describe(place.name, status, target);
}

/** Empty for one that cannot be read. */
export async function readLinks(place: Place, dir: number, paths: ByteString[]): Promise<ByteString[]> {
  if (paths.length === 0) return [];
  const rooms = paths.map((path) => ({ path, room: Buffer.allocUnsafe(LINK_BYTES) }));
  const lengths = await place.each(rooms.map(({ path, room }) => fileCall.readLink(dir, path, room)));
  return rooms.map(({ room }, index) => room.toString("latin1", 0, Math.max(0, lengths[index] ?? 0)));
}

/** The token is the last name returned, which stays valid whatever happens to the directory. */
export async function listDirectory(
  place: Place,
  pageSize: number,
  pageToken: string,
): Promise<{ entries: FileFacts[]; nextPageToken: string }> {
  if (!/^[\w-]*$/.test(pageToken)) throw invalid("page_token", "is not from an earlier page");
  const size = Math.min(pageSize || DEFAULT_PAGE, MAX_DIRECTORY_PAGE);
  const dir = await place.must(fileCall.open(AT_FDCWD, place.path, constants.O_RDONLY | constants.O_DIRECTORY));
  try {
    const names = await firstNames(place, dir, Buffer.from(pageToken, "base64url").toString("latin1"), size + 1);
    const entries: FileFacts[] = [];
    const wanted = Math.min(size, names.length);
    let room = size * PAGE_BYTES_PER_ENTRY;
    let taken = 0;
    while (taken < wanted && room > 0) {
      for (const entry of await describeAll(place, dir, names.slice(taken, Math.min(taken + GROUP, wanted)))) {
        if (room <= 0) break;
        taken++;
        if (!entry) continue;
        entries.push(entry);
        for (const text of [entry.name, entry.nameBytes, entry.linkTarget, entry.linkTargetBytes])
          room -= Buffer.byteLength(text ?? "");
      }
    }
    const last = taken < names.length ? (names[taken - 1] ?? "") : "";
    return { entries, nextPageToken: Buffer.from(last, "latin1").toString("base64url") };
  } finally {
    await place.close(dir);
  }
}

/** Yields a directory's names, some hundreds at a time. */
export async function* readNames(place: Place, dir: number): AsyncIterable<ByteString[]> {
  const room = Buffer.allocUnsafe(LISTING_BYTES);
  for (;;) {
    const length = await place.must(fileCall.readDirectory(dir, room));
    if (length === 0) return;
    yield entryNames(room.subarray(0, length));
  }
}

/** Holds about twice `count` names at most, however large the directory. */
async function firstNames(place: Place, dir: number, after: ByteString, count: number): Promise<ByteString[]> {
  let kept: ByteString[] = [];
  let ceiling: ByteString | undefined;
  for await (const names of readNames(place, dir)) {
    kept.push(...names.filter((name) => name > after && (ceiling === undefined || name < ceiling)));
    if (kept.length < 2 * count) continue;
    kept = kept.sort().slice(0, count);
    ceiling = kept.at(-1);
  }
  return [...new Set(kept.sort())].slice(0, count);
}

/** Undefined for an entry that has gone since it was listed. */
async function describeAll(place: Place, dir: number, names: ByteString[]): Promise<(FileFacts | undefined)[]> {
  const entries = names.map((name) => ({ name, status: new FileStatus() }));
  const results = await place.each(entries.map(({ name, status }) => fileCall.status(dir, name, false, status)));
  const links = entries.filter(({ status }, index) => results[index] === 0 && status.format === constants.S_IFLNK);
  const targets = await readLinks(
    place,
    dir,
    links.map(({ name }) => name),
  );
  return entries.map((entry, index) => {
    const result = results[index] ?? 0;
    if (result === FAILED.ENOENT) return undefined;
    if (result < 0) throw place.below(entry.name).fault(result);
    return describe(entry.name, entry.status, targets[links.indexOf(entry)]);
  });
}

function bothForms(name: ByteString): [string, Uint8Array | undefined] {
  const bytes = Buffer.from(name, "latin1");
  return [bytes.toString(), isUtf8(bytes) ? undefined : bytes];
}
