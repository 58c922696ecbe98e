// ListDirectory. The kernel returns names in no order, so even one sorted page needs all of them. They are cached for
// the next page, which would otherwise read the whole directory again.
//
// A page token holds the cache key and the last name that was returned. The name alone is enough to continue, so the
// cache may be evicted at any time. Cached names were read after the listing began, so they include every entry that
// exists for the whole of the listing.
import { randomBytes } from "node:crypto";
import { constants } from "node:fs";
import { AT_FDCWD, type ByteString, FileStatus, fileCall } from "@guestwire/linux";
import { type FileInfo, type ListDirectoryRequest, MAX_DIRECTORY_PAGE } from "@guestwire/protocol";
import { invalid } from "../fault.ts";
import { describeAll, LINK_BYTES } from "./describe.ts";
import { readSortedNames } from "./directory-names.ts";
import type { NameCache } from "./name-cache.ts";
import type { PathAccess } from "./path-access.ts";
import type { SortedNames } from "./sorted-names.ts";

export const DEFAULT_PAGE = 1000;
/** The most bytes of directory entries in one answer. */
export const MAX_LISTING_BYTES = 2 * 1024 * 1024;
/** Entries are described this many at a time. */
const GROUP = 128;
/**
 * A page may take this many bytes on the wire for each entry that was asked for. It ends early once it has used them
 * up.
 */
const PAGE_BYTES_PER_ENTRY = 400;
/** The size of an entry on the wire, and in memory, not counting its names. */
const ENTRY_WIRE_BYTES = 72;
export const ENTRY_BYTES = 1024;
/** The most of the budget that one directory's names may take. */
const BUDGET_SHARE = 1 / 4;
const TOKEN = /^([0-9a-f]{16})([\w-]*)$/;

interface Page {
  entries: FileInfo[];
  nextPageToken: string;
}

export class Listings {
  constructor(private readonly cache: NameCache) {}

  /** `allowance` is how many more bytes of entries the answer may hold. All listings in a batch share one allowance. */
  async page(
    access: PathAccess,
    { pageSize, pageToken }: ListDirectoryRequest,
    allowance: { bytes: number },
  ): Promise<Page> {
    const parts = TOKEN.exec(pageToken);
    if (pageToken !== "" && !parts) throw invalid("page_token", "is not from an earlier page");
    const [, key = randomBytes(8).toString("hex"), encoded = ""] = parts ?? [];
    const last = Buffer.from(encoded, "base64url").toString("latin1");
    return access.withOpen(
      fileCall.open(AT_FDCWD, access.path, constants.O_RDONLY | constants.O_DIRECTORY),
      async (dir) => {
        const status = new FileStatus();
        await access.must(fileCall.status(dir, "", true, status));
        const names =
          this.cache.take(key, status.identity, last) ?? (await readSortedNames(access, dir, BUDGET_SHARE, last));
        let more = false;
        try {
          const page = await describePage(
            access,
            dir,
            names,
            last,
            Math.min(pageSize || DEFAULT_PAGE, MAX_DIRECTORY_PAGE),
            allowance,
          );
          more = page.more;
          const next =
            more || names.ceiling !== undefined ? key + Buffer.from(page.last, "latin1").toString("base64url") : "";
          return { entries: page.entries, nextPageToken: next };
        } finally {
          if (more) this.cache.keep(key, status.identity, names);
          else names.release();
        }
      },
    );
  }
}

/** Describes up to `size` entries. The page is shorter if the allowance or the budget runs out. */
async function describePage(
  access: PathAccess,
  dir: number,
  names: SortedNames,
  after: ByteString,
  size: number,
  allowance: { bytes: number },
): Promise<{ entries: FileInfo[]; last: ByteString; more: boolean }> {
  const { budget } = access;
  const waiting = names.after(after);
  const page = { entries: [] as FileInfo[], last: after, more: true };
  let ownRoom = size * PAGE_BYTES_PER_ENTRY;
  let heldBytes = 0;
  try {
    while (page.entries.length < size) {
      const group = first(waiting, Math.min(GROUP, size - page.entries.length));
      if (group.length === 0) return { ...page, more: false };
      // Any of these entries may be a symbolic link with a target of the maximum length.
      const workBytes = group.length * (ENTRY_BYTES + LINK_BYTES);
      if (page.entries.length > 0 && !budget.fits(workBytes, "result")) return page;
      const entries = await access.withMemory(workBytes, () => describeAll(access, dir, group));
      for (const [index, entry] of entries.entries()) {
        if (entry) {
          const bytes = wireBytes(entry);
          if (ownRoom <= 0 || bytes > allowance.bytes) return page;
          ownRoom -= bytes;
          allowance.bytes -= bytes;
          heldBytes += ENTRY_BYTES + bytes;
          budget.add(ENTRY_BYTES + bytes);
          page.entries.push(entry);
        }
        page.last = group[index] as ByteString;
      }
    }
    return { ...page, more: !waiting.next().done };
  } finally {
    budget.add(-heldBytes);
  }
}

function first(names: Iterator<ByteString>, count: number): ByteString[] {
  const taken: ByteString[] = [];
  while (taken.length < count) {
    const { done, value } = names.next();
    if (done) break;
    taken.push(value);
  }
  return taken;
}

export function wireBytes({ name, nameBytes, linkTarget, linkTargetBytes }: FileInfo): number {
  const textBytes = Buffer.byteLength(`${name}${linkTarget}`);
  return ENTRY_WIRE_BYTES + textBytes + nameBytes.length + linkTargetBytes.length;
}
