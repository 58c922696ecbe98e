// Lists the entries of an uncompressed tar archive. It reads only the headers, and records where each file's content
// is.
import { ContentReader } from "./content.ts";
import { type Extent, type Inode, MAX_ID, MAX_PATH_BYTES, type Metadata, type RawName, shown } from "./inodes.ts";
import { BLOCK_BYTES, decodeHeader, type Header, paddingAfter, TYPES } from "./tar-header.ts";

export type TarEntry = { path: RawName; inode: Inode } | { path: RawName; sameAs: RawName };

/**
 * What extended headers have said about the next entry, under pax's keys. GNU's long names are stored under those too.
 */
type Records = Map<string, string>;

const MAX_RECORDS_BYTES = 1 << 20;
const ATTRIBUTE_KEY = "SCHILY.xattr.";
const DESCRIBES_NEXT: string[] = [TYPES.pax, TYPES.longName, TYPES.longTarget];
/** A global pax header and a volume's label. Container engines ignore them too. */
const IGNORED = ["g", "V"];
const CONTIGUOUS_FILE = "7";
const SPARSE_FILE = "S";
const END_BLOCK = Buffer.alloc(BLOCK_BYTES);

/**
 * Some tools write a layer without the closing blocks, so `end` may be "optional" if a digest has proved it complete.
 */
export async function* readTar(tar: Extent, end: "required" | "optional"): AsyncGenerator<TarEntry> {
  const reader = new ContentReader();
  const read = (at: number, size: number): Promise<Buffer> => reader.read(tar.file, tar.offset + at, size);
  let records: Records = new Map();
  let recordsBytes = 0;
  try {
    for (let at = 0; at < tar.size || end === "required"; ) {
      if (at + BLOCK_BYTES > tar.size) throw at === 0 ? notTar() : cutShort(tar, "before the archive's end mark");
      const block = await read(at, BLOCK_BYTES);
      if (block.equals(END_BLOCK)) {
        if (await endsAt(at + BLOCK_BYTES)) return;
        throw at === 0 ? notTar() : damaged(at);
      }
      const header = decodeHeader(block);
      if (!header) throw at === 0 ? notTar() : damaged(at);
      const describesNext = DESCRIBES_NEXT.includes(header.type);
      if (!describesNext) applyRecords(header, records);
      const size = hasContent(header) ? header.size : 0;
      if (!Number.isSafeInteger(size) || size < 0) throw damaged(at);
      at += BLOCK_BYTES;
      if (at + size > tar.size) throw cutShort(tar, `in the middle of ${shown(header.name)}`);
      if (describesNext) {
        recordsBytes += size;
        if (recordsBytes > MAX_RECORDS_BYTES) throw new Error(`the header at byte ${at} has over 1 MiB`);
        if (!addRecords(records, header.type, await read(at, size))) throw damaged(at);
      } else if (!IGNORED.includes(header.type)) {
        yield toEntry(header, records, { file: tar.file, offset: tar.offset + at, size });
        [records, recordsBytes] = [new Map(), 0];
      }
      at += size + paddingAfter(size);
    }
  } finally {
    await reader.close();
  }

  /** An archive ends with two blocks of zeros. One alone is a header that was wiped out. */
  async function endsAt(at: number): Promise<boolean> {
    return at + BLOCK_BYTES > tar.size || (await read(at, BLOCK_BYTES)).equals(END_BLOCK);
  }
}

function hasContent({ type }: Header): boolean {
  return type < TYPES.hardLink || type > TYPES.fifo;
}

/** Each pax record is "LENGTH KEY=VALUE\n". False if they are malformed. */
function addRecords(records: Records, type: string, bytes: Buffer): boolean {
  if (type !== TYPES.pax) {
    records.set(type === TYPES.longName ? "path" : "linkpath", bytes.toString("latin1").split("\0", 1).join());
    return true;
  }
  for (let at = 0; at < bytes.length; ) {
    const space = bytes.indexOf(" ", at);
    const equals = bytes.indexOf("=", at);
    const end = at + Number(bytes.toString("latin1", at, space));
    if (!(at < space && space < equals && equals < end) || bytes[end - 1] !== 0x0a) return false;
    records.set(bytes.toString("latin1", space + 1, equals), bytes.toString("latin1", equals + 1, end - 1));
    at = end;
  }
  return true;
}

function applyRecords(header: Header, records: Records): void {
  header.name = records.get("path") || header.name;
  header.target = records.get("linkpath") || header.target;
  header.size = Number(records.get("size") || header.size);
  header.uid = Number(records.get("uid") || header.uid);
  header.gid = Number(records.get("gid") || header.gid);
  header.modifiedS = Number(records.get("mtime") || header.modifiedS);
}

function toEntry(header: Header, records: Records, content: Extent): TarEntry {
  const { name: path, type, target, major, minor } = header;
  const refusal = (problem: string): Error => new Error(`${shown(records.get("GNU.sparse.name") ?? path)} ${problem}`);
  if (`${path}${target}`.includes("\0")) throw refusal("has a NUL byte in its name or its target");
  if (type === SPARSE_FILE || [...records.keys()].some((key) => key.startsWith("GNU.sparse."))) {
    throw refusal("is stored as a sparse file: make the archive without tar's --sparse");
  }
  if (![header.uid, header.gid].every((id) => isWithin(id, MAX_ID)))
    throw refusal("has an owner that Linux cannot have");
  if (Number.isNaN(header.mode + header.modifiedS)) throw refusal("has a mode or a time that is not a number");
  const metadata = metadataOf(header, records);
  // Archives from before POSIX mark a folder only by a trailing slash.
  switch (type === TYPES.file && path.endsWith("/") ? TYPES.folder : type) {
    case TYPES.file:
    case CONTIGUOUS_FILE:
      return { path, inode: { ...metadata, kind: "file", content } };
    case TYPES.folder:
      return { path, inode: { ...metadata, kind: "folder", children: new Map() } };
    case TYPES.hardLink:
      return { path, sameAs: target };
    case TYPES.symlink:
      if (target === "" || target.length > MAX_PATH_BYTES) throw refusal(`is a link of ${target.length} bytes`);
      return { path, inode: { ...metadata, mode: 0o777, kind: "symlink", target } };
    case TYPES.fifo:
      return { path, inode: { ...metadata, kind: "fifo", major: 0, minor: 0 } };
    case TYPES.character:
    case TYPES.block:
      if (!isWithin(major, 0xfff) || !isWithin(minor, 0xfffff)) throw refusal("is a device that Linux cannot have");
      return { path, inode: { ...metadata, kind: type === TYPES.block ? "block" : "character", major, minor } };
    default:
      throw refusal(`has the unknown type ${shown(type)}`);
  }
}

function metadataOf({ mode, uid, gid, modifiedS }: Header, records: Records): Metadata {
  const attributes = [...records].flatMap(([key, value]) =>
    key.startsWith(ATTRIBUTE_KEY) ? [[key.slice(ATTRIBUTE_KEY.length), value] as const] : [],
  );
  return {
    mode: mode & 0o7777,
    uid,
    gid,
    modifiedS,
    attributes: attributes.length > 0 ? new Map(attributes) : undefined,
  };
}

function isWithin(value: number, most: number): boolean {
  return Number.isInteger(value) && value >= 0 && value <= most;
}

function notTar(): Error {
  return new Error("it is not a tar archive, plain or compressed with gzip, zstd, xz or bzip2");
}

function damaged(at: number): Error {
  return new Error(`it is damaged: the tar header at byte ${at} is not valid`);
}

function cutShort({ size }: Extent, where: string): Error {
  return new Error(`it is cut short: it ends after ${size} bytes, ${where}`);
}
