// Builds the FileInfo that describes a file to a caller.
import { isUtf8 } from "node:buffer";
import { constants } from "node:fs";
import {
  type ByteString,
  FileStatus,
  FileStatuses,
  fileCall,
  makeCallsForEach,
  packPaths,
  rowCall,
} from "@guestwire/linux";
import { type FileInfo, FileType } from "@guestwire/protocol";
import { isAscii } from "./byte-strings.ts";
import { FAILED, type PathAccess } from "./path-access.ts";

const NO_BYTES = new Uint8Array();
export const LINK_BYTES = 4096;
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
const FORMATS = new Map(Object.entries(TYPES).map(([format, [type]]) => [type, Number(format)]));

/**
 * The message is built as a literal, because `create` would cost more than all the other work for a directory entry.
 */
export function describe(name: ByteString, status: FileStatus, target: ByteString = ""): FileInfo {
  const { size, mode, uid, gid, modified } = status;
  const { text, bytes: nameBytes } = textAndBytes(name);
  const { text: linkTarget, bytes: linkTargetBytes } = textAndBytes(target);
  const seconds =
    modified.seconds < EARLIEST_SECONDS
      ? EARLIEST_SECONDS
      : modified.seconds > LATEST_SECONDS
        ? LATEST_SECONDS
        : modified.seconds;
  const modifiedAt = { $typeName: "google.protobuf.Timestamp" as const, seconds, nanos: modified.nanos };
  return {
    $typeName: "guestwire.v1.FileInfo",
    name: text,
    nameBytes,
    type: TYPES[status.format]?.[0] ?? FileType.UNSPECIFIED,
    size,
    mode,
    uid,
    gid,
    modifiedAt,
    linkTarget,
    linkTargetBytes,
    sparse: status.format === constants.S_IFREG && status.allocatedBytes < size,
  };
}

export function requireRegular(access: PathAccess, status: FileStatus): void {
  if (status.format === constants.S_IFREG) return;
  if (status.format === constants.S_IFDIR) throw access.fault(FAILED.EISDIR, "it is a directory");
  const kind = TYPES[status.format]?.[1] ?? "something else";
  throw access.fault(FAILED.EINVAL, `it is ${kind} and not a regular file; use a command, such as cat`);
}

/** Describes an entry that could not be stat'ed. `format` is 0 if not even its type is known. */
export function describeUnknown(name: ByteString, format: number): FileInfo {
  const blank = describe(name, new FileStatus(Buffer.alloc(FileStatus.BYTES)));
  return { ...blank, type: TYPES[format]?.[0] ?? FileType.UNSPECIFIED };
}

/** The S_IF constant of a type. */
export function formatOf(type: FileType): number | undefined {
  return FORMATS.get(type);
}

/** Reads the targets of symbolic links. A link that cannot be read gives an empty string. */
export async function readLinks(access: PathAccess, dir: number, paths: ByteString[]): Promise<ByteString[]> {
  if (paths.length === 0) return [];
  const buffers = paths.map((path) => ({ path, buffer: Buffer.allocUnsafe(LINK_BYTES) }));
  const lengths = await access.attemptAll(buffers.map(({ path, buffer }) => fileCall.readLink(dir, path, buffer)));
  return buffers.map(({ buffer }, index) => buffer.toString("latin1", 0, Math.max(0, lengths[index] ?? 0)));
}

/**
 * Describes entries of a directory. An entry that was deleted since it was listed gives undefined, and any other
 * failure throws.
 */
export async function describeAll(
  access: PathAccess,
  dir: number,
  names: ByteString[],
): Promise<(FileInfo | undefined)[]> {
  return (await describeEach(access, dir, names)).map((described, index) => {
    if (described === FAILED.ENOENT) return undefined;
    if (typeof described === "number") throw access.below(names[index] as ByteString).fault(described);
    return described;
  });
}

/** Describes each path, or gives minus an errno for it. A symbolic link at the end of a path is not followed. */
export async function describeEach(
  access: PathAccess,
  dir: number,
  paths: ByteString[],
): Promise<(FileInfo | number)[]> {
  const statuses = new FileStatuses(paths.length);
  const stat = rowCall.statusAt(dir, packPaths(paths), false, statuses);
  const results = await makeCallsForEach(paths.length, [stat], access.credentials);
  const entries = paths.map((path, row) => ({ path, status: statuses.at(row) }));
  const links = entries.filter(({ status }, index) => results[index] === 0 && status.format === constants.S_IFLNK);
  const linkPaths = links.map(({ path }) => path);
  const targets = await readLinks(access, dir, linkPaths);
  return entries.map((entry, index) => {
    const result = results[index] ?? 0;
    const name = entry.path.slice(entry.path.lastIndexOf("/") + 1) || "/";
    return result < 0 ? result : describe(name, entry.status, targets[links.indexOf(entry)]);
  });
}

/** Gives a name as the schema carries it: as text, and also as bytes if it is not valid UTF-8. */
export function textAndBytes(name: ByteString): { text: string; bytes: Uint8Array } {
  if (isAscii(name)) return { text: name, bytes: NO_BYTES };
  const bytes = Buffer.from(name, "latin1");
  return { text: bytes.toString(), bytes: isUtf8(bytes) ? NO_BYTES : bytes };
}
