// Reads, writes and copies the content of open files, and preserves holes.
import { fileCall } from "@guestwire/linux";
import { FAILED, type Place } from "./place.ts";

const BLOCK_BYTES = 4096;
const ZEROS = Buffer.alloc(BLOCK_BYTES);

/** Fills `buffer` from `offset`, or as much of it as the file has. */
export async function readBytes(place: Place, fd: number, room: Buffer, offset: number): Promise<Buffer> {
  let filled = 0;
  for (let length = 1; length > 0 && filled < room.length; filled += length)
    length = await place.must(fileCall.seek(fd, offset + filled), fileCall.read(fd, room.subarray(filled)));
  return room.subarray(0, filled);
}

export async function writeBytes(place: Place, fd: number, data: Uint8Array, offset: number): Promise<void> {
  for (let done = 0; done < data.length; )
    done += await place.must(fileCall.write(fd, data.subarray(done), offset + done));
}

/** Skips each block that is all zeros. So it is only for a new file, and the file's size must be set afterwards. */
export async function writeSparsely(place: Place, fd: number, data: Uint8Array, offset: number): Promise<void> {
  let start = 0;
  for (let at = 0; at < data.length; ) {
    const end = Math.min(data.length, at + BLOCK_BYTES - ((offset + at) % BLOCK_BYTES));
    if (ZEROS.compare(data, at, end, 0, end - at) === 0) {
      if (start < at) await writeBytes(place, fd, data.subarray(start, at), offset + start);
      start = end;
    }
    at = end;
  }
  await writeBytes(place, fd, data.subarray(start), offset + start);
}

/** Yields each range of a file that is not a hole. */
export async function* dataRanges(place: Place, fd: number, size: number): AsyncIterable<[start: number, end: number]> {
  for (let end = 0; end < size; ) {
    const start = await place.attempt(fileCall.findData(fd, end));
    if (start === FAILED.ENXIO || start >= size) return;
    // A file system that cannot report holes is treated as having none.
    if (start === FAILED.EINVAL) return yield [end, size];
    end = Math.min(size, await place.must(fileCall.findHole(fd, place.check(start))));
    yield [start, end];
  }
}

export async function copyRange(place: Place, from: number, to: number, start: number, end: number): Promise<void> {
  for (let at = start; at < end; ) {
    const length = await place.must(fileCall.seek(to, at), fileCall.copyBytes(from, at, end - at, to));
    if (length === 0) return;
    at += length;
  }
}

/**
 * Makes `to`, whose size is `oldSize`, hold exactly the first `size` bytes of `from`. The kernel copies them, so they
 * do not pass through the agent.
 */
export async function copyContent(place: Place, from: number, size: number, to: number, oldSize = 0): Promise<void> {
  const copy = (start: number, end: number): Promise<void> => copyRange(place, from, to, start, end);
  const clear = async (start: number, holeEnd: number): Promise<void> => {
    const end = Math.min(holeEnd, oldSize);
    if (start < end && (await place.attempt(fileCall.punchHole(to, start, end - start))) < 0) await copy(start, end);
  };
  let done = 0;
  for await (const [start, end] of dataRanges(place, from, size)) {
    await clear(done, start);
    await copy(start, end);
    done = end;
  }
  await clear(done, size);
  await place.must(fileCall.setSize(to, size));
}
