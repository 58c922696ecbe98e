// Reads the names in an open directory.
import { type ByteString, entryNames, fileCall } from "@guestwire/linux";
import type { Place } from "./place.ts";

const ROOM_BYTES = 16 * 1024;
/**
 * How many times more memory a name takes as a string, with a system call on it, than in the buffer that getdents
 * fills.
 */
const BYTES_PER_BYTE_READ = 8;

/** Passes the names to `take` in groups of a few hundred, in no particular order. */
export function eachGroupOfNames(
  place: Place,
  dir: number,
  take: (names: ByteString[]) => void | Promise<void>,
  namesIn = entryNames,
): Promise<void> {
  return place.holding(ROOM_BYTES, async () => {
    const room = Buffer.allocUnsafe(ROOM_BYTES);
    for (;;) {
      const length = await place.must(fileCall.readDirectory(dir, room));
      if (length === 0) return;
      await place.holding(length * BYTES_PER_BYTE_READ, async () => take(namesIn(room.subarray(0, length))));
    }
  });
}
