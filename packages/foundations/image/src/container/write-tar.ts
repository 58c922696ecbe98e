// Writes inodes as a tar stream, for mke2fs and for a bundle's archive. Extended attributes are left to attributes.ts.
import { ContentReader } from "./content.ts";
import { type Inode, type RawName, shown, sizeOf } from "./inodes.ts";
import { BLOCK_BYTES, encodeHeader, type Header, paddingAfter, SHORT_NAME_BYTES, TYPES } from "./tar-header.ts";

const BATCH_BYTES = 256 << 10;
/** mke2fs stores a time as a signed number of 32 bits. */
const MAX_TIME_S = 2 ** 31 - 1;
/** ext4's limit, which mke2fs does not check. */
const MAX_NAMES_OF_A_FILE = 65_000;

/** Each folder must come before its contents. An inode that comes again is written as a hard link. */
type Entries = Iterable<[path: RawName, inode: Inode]>;

/** Yields the archive in chunks that are large enough to be worth a write. */
export async function* writeTar(entries: Entries): AsyncGenerator<Buffer> {
  let batch: Buffer[] = [];
  let batchBytes = 0;
  for await (const piece of pieces(entries)) {
    batch.push(piece);
    batchBytes += piece.length;
    if (batchBytes < BATCH_BYTES) continue;
    yield Buffer.concat(batch);
    [batch, batchBytes] = [[], 0];
  }
  yield Buffer.concat([...batch, Buffer.alloc(2 * BLOCK_BYTES)]);
}

async function* pieces(entries: Entries): AsyncGenerator<Buffer> {
  const written = new Map<Inode, { path: RawName; names: number }>();
  const reader = new ContentReader();
  try {
    for (const [path, inode] of entries) {
      const { mode, uid, gid } = inode;
      const modifiedS = Math.min(Math.max(Math.floor(inode.modifiedS), 0), MAX_TIME_S);
      const common = { name: path, mode, uid, gid, modifiedS };
      const first = written.get(inode);
      if (first) {
        if (++first.names > MAX_NAMES_OF_A_FILE) throw new Error(`${shown(path)} has more hard links than ext4 allows`);
        yield headers({ ...common, type: TYPES.hardLink, target: first.path });
        continue;
      }
      written.set(inode, { path, names: 1 });
      yield headers({ ...common, type: TYPES[inode.kind], ...fieldsOfKind(inode) });
      if (inode.kind !== "file") continue;
      yield* reader.chunks(inode.content);
      yield Buffer.alloc(paddingAfter(sizeOf(inode)));
    }
  } finally {
    await reader.close();
  }
}

function fieldsOfKind(inode: Inode): Partial<Header> {
  if (inode.kind === "folder") return {};
  if (inode.kind === "file") return { size: sizeOf(inode) };
  return inode.kind === "symlink" ? { target: inode.target } : { major: inode.major, minor: inode.minor };
}

function headers(header: Partial<Header>): Buffer {
  const long = (type: string, text = ""): Buffer[] => {
    if (text.length < SHORT_NAME_BYTES) return [];
    const size = text.length + 1;
    const padded = Buffer.alloc(size + paddingAfter(size));
    padded.write(text, "latin1");
    return [encodeHeader({ type, name: "././@LongLink", size }), padded];
  };
  return Buffer.concat([
    ...long(TYPES.longTarget, header.target),
    ...long(TYPES.longName, header.name),
    encodeHeader(header),
  ]);
}
