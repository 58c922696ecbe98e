// Reads the host's files for a copy. If a file changes during the read, the result is either one consistent version of
// the content or the error INTERRUPTED.
import {
  type BigIntStats,
  closeSync,
  constants,
  createReadStream,
  fstatSync,
  openSync,
  readFileSync,
  readSync,
} from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { Socket } from "node:net";
import type { Readable } from "node:stream";
import { crc32 } from "node:zlib";
import { readFiles } from "@guestwire/linux";
import { VMError } from "../../error.ts";
import { toBytes, toText } from "./job.ts";

const READ_BYTES = 1024 * 1024;
/** Many kernels take file times from a coarse clock, so a change this soon after another may not alter the time. */
const CLOCK_TICK_MS = 50;

/** Reads a batch of files. An entry is undefined if the file has outgrown its `maxBytes` or could not be read whole. */
export async function readSmallFiles(files: { path: string; maxBytes: number }[]): Promise<(Uint8Array | undefined)[]> {
  // This fails on a platform without the addon. Each file is then read with Node's own calls.
  const read = await readFiles(files, undefined).catch(() => []);
  return files.map(({ path, maxBytes }, index) => {
    try {
      return read[index]?.data ?? readSmallFile(path, maxBytes);
    } catch {
      return undefined;
    }
  });
}

/** Reads synchronously, which for a small file is several times faster than using the thread pool. */
function readSmallFile(path: string, maxBytes: number): Buffer | undefined {
  const fd = openSync(toBytes(path), "r");
  try {
    const [before, openedAt] = [fstatSync(fd, { bigint: true }), Date.now()];
    if (before.size > maxBytes) return undefined;
    const data = readFileSync(fd);
    const after = fstatSync(fd, { bigint: true });
    if (!mayHaveChanged(before, after, openedAt)) return data;
    const again = Buffer.allocUnsafe(data.length);
    const length = readSync(fd, again, 0, data.length, 0);
    if (after.size < before.size || !again.subarray(0, length).equals(data)) throw changed(path);
    return data;
  } finally {
    closeSync(fd);
  }
}

/**
 * Yields a file in pieces, reusing one buffer. File times cannot tell an append from a rewrite, so a file that may have
 * changed is read a second time. If the checksums of both reads agree, the yielded content was consistent.
 */
export async function* readLargeFile(path: string): AsyncGenerator<Uint8Array> {
  const file = await open(toBytes(path));
  try {
    const [before, openedAt] = [await file.stat({ bigint: true }), Date.now()];
    let [length, checksum] = [0, 0];
    // Stop at the size that the file had when it was opened, or a busy writer could keep the copy going for ever.
    for await (const data of pieces(file, Number(before.size))) {
      [length, checksum] = [length + data.length, crc32(data, checksum)];
      yield data;
    }
    const after = await file.stat({ bigint: true });
    if (!mayHaveChanged(before, after, openedAt)) return;
    if (after.size < before.size || length < before.size) throw changed(path);
    let again = 0;
    for await (const data of pieces(file, length)) again = crc32(data, again);
    if (again !== checksum) throw changed(path);
  } finally {
    await file.close();
  }
}

/**
 * Opens a device or a pipe, such as the shell's `<(command)`. A pipe is read through the event loop, because a read
 * that blocks in the thread pool cannot be cancelled.
 */
export function openStream(path: string, isPipe: boolean): Readable {
  if (!isPipe) return createReadStream(path);
  return new Socket({ fd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), readable: true, writable: false });
}

async function* pieces(file: FileHandle, size: number): AsyncGenerator<Buffer> {
  const buffer = Buffer.allocUnsafe(READ_BYTES);
  for (let at = 0; at < size; ) {
    const { bytesRead } = await file.read(buffer, 0, Math.min(buffer.length, size - at), at);
    if (bytesRead === 0) return;
    at += bytesRead;
    yield buffer.subarray(0, bytesRead);
  }
}

/**
 * Returns whether the size and ctime leave room for a change during the read. A file with no blocks, such as one in
 * /proc, may read differently each time, so it counts as changed only if its size or ctime has moved.
 */
function mayHaveChanged(before: BigIntStats, after: BigIntStats, openedAt: number): boolean {
  if (before.blocks === 0n && after.blocks === 0n && after.size === before.size && after.ctimeNs === before.ctimeNs)
    return false;
  const settled = Math.abs(openedAt - Number(before.ctimeMs)) > CLOCK_TICK_MS;
  return !settled || after.ctimeNs !== before.ctimeNs || after.size !== before.size;
}

function changed(name: string): VMError {
  const path = toText(name);
  return new VMError("INTERRUPTED", `on the host: ${JSON.stringify(path)} changed while it was read: copy it again`, {
    path,
  });
}
