// Reads what is copied from the host. A file that changes meanwhile gives one whole content, or INTERRUPTED.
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
/** Many kernels stamp files from a clock that moves in ticks, so a change this soon after another may leave no trace. */
const CLOCK_TICK_MS = 50;

/** Gives undefined for a file that has outgrown its `maxBytes`, or could not be read whole. */
export async function readSmallFiles(files: { path: string; maxBytes: number }[]): Promise<(Uint8Array | undefined)[]> {
  // This fails where there is no addon.
  const read = await readFiles(files, undefined).catch(() => []);
  return files.map(({ path, maxBytes }, index) => {
    try {
      return read[index]?.data ?? readSmallFile(path, maxBytes);
    } catch {
      return undefined;
    }
  });
}

/** Does not leave the thread, which for a small file is several times faster. */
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
 * Yields the same buffer each time. Times cannot tell an append from a rewrite, so a file that may have changed is read
 * a second time. If both reads agree, the file held those bytes between them.
 */
export async function* readLargeFile(path: string): AsyncGenerator<Uint8Array> {
  const file = await open(toBytes(path));
  try {
    const [before, openedAt] = [await file.stat({ bigint: true }), Date.now()];
    let [length, checksum] = [0, 0];
    // What is appended from here on is left out, or a busy writer could keep the copy going for ever.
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

/** For a pipe, such as the shell's `<(command)`, or a device. A pipe is not read on a thread, which nothing could stop. */
export function openStream(path: string, isPipe: boolean): Readable {
  if (!isPipe) return createReadStream(path);
  return new Socket({ fd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), readable: true, writable: false });
}

async function* pieces(file: FileHandle, size: number): AsyncGenerator<Buffer> {
  const room = Buffer.allocUnsafe(READ_BYTES);
  for (let at = 0; at < size; ) {
    const { bytesRead } = await file.read(room, 0, Math.min(room.length, size - at), at);
    if (bytesRead === 0) return;
    at += bytesRead;
    yield room.subarray(0, bytesRead);
  }
}

/** The kernel's own files, as in /proc, have no size and no times to go by. */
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
