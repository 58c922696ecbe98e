// Reads, writes and copies the content of open files, and preserves holes.
import { fileCall } from "@guestwire/linux";
import { FAILED, type PathAccess } from "./path-access.ts";

const BLOCK_BYTES = 4096;
const ZEROS = Buffer.alloc(BLOCK_BYTES);

/** Fills `buffer` from `offset`, or as much of it as the file has. */
export async function readBytes(access: PathAccess, fd: number, buffer: Buffer, offset: number): Promise<Buffer> {
  let filled = 0;
  for (let length = 1; length > 0 && filled < buffer.length; filled += length)
    length = await access.must(fileCall.seek(fd, offset + filled), fileCall.read(fd, buffer.subarray(filled)));
  return buffer.subarray(0, filled);
}

export async function writeBytes(access: PathAccess, fd: number, data: Uint8Array, offset: number): Promise<void> {
  for (let done = 0; done < data.length; )
    done += await access.must(fileCall.write(fd, data.subarray(done), offset + done));
}

/** Skips each block that is all zeros. So it is only for a new file, and the file's size must be set afterwards. */
export async function writeSparsely(access: PathAccess, fd: number, data: Uint8Array, offset: number): Promise<void> {
  let start = 0;
  for (let at = 0; at < data.length; ) {
    const end = Math.min(data.length, at + BLOCK_BYTES - ((offset + at) % BLOCK_BYTES));
    if (ZEROS.compare(data, at, end, 0, end - at) === 0) {
      if (start < at) await writeBytes(access, fd, data.subarray(start, at), offset + start);
      start = end;
    }
    at = end;
  }
  await writeBytes(access, fd, data.subarray(start), offset + start);
}

/** Yields each range of a file that is not a hole. */
export async function* dataRanges(
  access: PathAccess,
  fd: number,
  size: number,
): AsyncIterable<[start: number, end: number]> {
  for (let end = 0; end < size; ) {
    const start = await access.attempt(fileCall.findData(fd, end));
    if (start === FAILED.ENXIO || start >= size) return;
    // A file system that cannot report holes is treated as having none.
    if (start === FAILED.EINVAL) return yield [end, size];
    end = Math.min(size, await access.must(fileCall.findHole(fd, access.check(start))));
    yield [start, end];
  }
}

export async function copyRange(
  access: PathAccess,
  from: number,
  to: number,
  start: number,
  end: number,
): Promise<void> {
  for (let at = start; at < end; ) {
    const length = await access.must(fileCall.seek(to, at), fileCall.copyBytes(from, at, end - at, to));
    if (length === 0) return;
    at += length;
  }
}

/**
 * Makes `to`, whose size is `oldSize`, hold exactly the first `size` bytes of `from`. The kernel copies them, so they
 * do not pass through the agent.
 */
export async function copyContent(
  access: PathAccess,
  from: number,
  size: number,
  to: number,
  oldSize = 0,
): Promise<void> {
  const copy = (start: number, end: number): Promise<void> => copyRange(access, from, to, start, end);
  const clear = async (start: number, holeEnd: number): Promise<void> => {
    const end = Math.min(holeEnd, oldSize);
    if (start < end && (await access.attempt(fileCall.punchHole(to, start, end - start))) < 0) await copy(start, end);
  };
  let done = 0;
  for await (const [start, end] of dataRanges(access, from, size)) {
    await clear(done, start);
    await copy(start, end);
    done = end;
  }
  await clear(done, size);
  await access.must(fileCall.setSize(to, size));
}
