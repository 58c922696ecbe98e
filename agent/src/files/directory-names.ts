// Reads the names in an open directory.

import { type ByteString, entryNames, fileCall } from "@guestwire/linux";
import type { PathAccess } from "./path-access.ts";
import { SortedNames } from "./sorted-names.ts";

const BUFFER_BYTES = 16 * 1024;
/**
 * How many times more memory a name takes as a string, with a system call on it, than in the buffer that getdents
 * fills.
 */
const BYTES_PER_BYTE_READ = 8;

/** Passes the names to `take` in groups of a few hundred, in no particular order. */
export function eachGroupOfNames(
  access: PathAccess,
  dir: number,
  take: (names: ByteString[]) => void | Promise<void>,
  namesIn = entryNames,
): Promise<void> {
  return access.withMemory(BUFFER_BYTES, async () => {
    const buffer = Buffer.allocUnsafe(BUFFER_BYTES);
    for (;;) {
      const length = await access.must(fileCall.readDirectory(dir, buffer));
      if (length === 0) return;
      await access.withMemory(length * BYTES_PER_BYTE_READ, async () => take(namesIn(buffer.subarray(0, length))));
    }
  });
}

/**
 * Reads the names after `floor`, within `budgetShare` of the budget. If they do not all fit, the result has a `ceiling`.
 * The caller must release the result.
 */
export async function readSortedNames(
  access: PathAccess,
  dir: number,
  budgetShare: number,
  floor: ByteString,
  namesIn = entryNames,
): Promise<SortedNames> {
  const names = new SortedNames(access.budget, access.budget.limit * budgetShare, floor);
  try {
    await eachGroupOfNames(access, dir, (group) => names.add(group), namesIn);
    names.pack();
    return names;
  } catch (error) {
    names.release();
    throw error;
  }
}
