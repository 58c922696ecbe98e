import { writeFile } from "node:fs/promises";
import { writeAttributes } from "./attributes.ts";
import { BLOCK_BYTES, type E2fsprogs, INODE_BYTES } from "./e2fsprogs.ts";
import { type Folder, type Inode, sizeOf, walk } from "./inodes.ts";
import type { Job } from "./job.ts";
import { paddingAfter, BLOCK_BYTES as TAR_BLOCK_BYTES } from "./tar-header.ts";
import { runTool, ToolError } from "./tool.ts";
import { writeTar } from "./write-tar.ts";

const MiB = 1 << 20;
/** The free space that a new disk has by default. */
export const SPARE_BYTES = 4096 * MiB;
/** The free space gets one inode for each this many bytes, which is ext4's usual ratio. */
const BYTES_PER_SPARE_INODE = 16_384;
const RESERVED_INODES = 16;
/** The allowance for the journal and the file system's tables: a factor on the content's size, plus a fixed amount. */
const OVERHEAD = { share: 1.1, bytes: 16 * MiB };
const NO_ROOM = /Could not allocate|No free space|too small|Not enough space|too many inodes|inode_size .* too big/i;

/** Writes a tree as a new, sparse ext4 disk that only its owner can read. Returns the disk's size. */
export async function writeExt4(
  root: Folder,
  file: string,
  wantedBytes: number | undefined,
  tools: E2fsprogs,
  job: Job,
): Promise<number> {
  // mke2fs creates lost+found as a folder, and would leave that half removed if the archive had something else there.
  if (root.children.get("lost+found")?.kind !== "folder") root.children.delete("lost+found");
  const { inodes, diskBytes, tarBytes } = measure(root);
  const enoughBytes = Math.ceil((diskBytes * OVERHEAD.share + OVERHEAD.bytes) / MiB) * MiB;
  const blocks = Math.floor((wantedBytes ?? enoughBytes + SPARE_BYTES) / BLOCK_BYTES);
  const spareInodes = Math.ceil(Math.max(0, blocks * BLOCK_BYTES - diskBytes) / BYTES_PER_SPARE_INODE);
  const tooSmall = (cause?: Error): Error =>
    new Error(`it does not fit in ${wantedBytes} bytes: give a --size of ${enoughBytes / MiB}M or more`, { cause });
  if (blocks * BLOCK_BYTES < OVERHEAD.bytes) throw tooSmall();
  job.progress("writing the disk");
  await writeFile(file, "", { mode: 0o600 });
  try {
    await runTool(
      [...tools.mke2fs, "-N", `${inodes + RESERVED_INODES + spareInodes}`, file, `${(blocks * BLOCK_BYTES) / 1024}k`],
      {
        input: job.metered(writeTar(walk(root)), tarBytes),
        env: tools.env,
      },
    );
  } catch (cause) {
    if (!(cause instanceof ToolError)) throw cause;
    if (blocks * BLOCK_BYTES < enoughBytes && NO_ROOM.test(cause.message)) throw tooSmall(cause);
    throw new Error(`mke2fs failed:\n${cause.message}`, { cause });
  }
  await writeAttributes(root, file, tools, job);
  return blocks * BLOCK_BYTES;
}

function measure(root: Folder): { inodes: number; diskBytes: number; tarBytes: number } {
  const seen = new Set<Inode>();
  let [diskBytes, tarBytes] = [0, 0];
  for (const [path, inode] of walk(root)) {
    // Its directory entry.
    diskBytes += 12 + path.length - path.lastIndexOf("/");
    tarBytes += TAR_BLOCK_BYTES;
    if (seen.has(inode)) continue;
    seen.add(inode);
    const size = inode.kind === "file" ? sizeOf(inode) : 0;
    const blocks = (inode.kind === "file" ? Math.ceil(size / BLOCK_BYTES) : 1) + (inode.attributes ? 1 : 0);
    diskBytes += INODE_BYTES + blocks * BLOCK_BYTES;
    tarBytes += size + paddingAfter(size);
  }
  return { inodes: seen.size, diskBytes, tarBytes };
}
