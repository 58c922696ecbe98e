import { type FileInfo, FileService } from "@guestwire/protocol";
import type { PathFields } from "../convert/files.ts";
import { brokenReply, VMError } from "../error.ts";
import type { Channel } from "../wire/channel.ts";

export const PAGE_SIZE = 5000;
const MAX_EMPTY_PAGES = 1000;
/** The memory that one listing, copy or sync may spend on the guest's entries. */
export const MAX_HELD_BYTES = 512 * 1024 * 1024;
/** The cost of one entry on top of its name. It makes the limit about a million entries. */
const ENTRY_BYTES = 400;

export function listEntries(
  channel: Channel,
  directory: PathFields,
  { signal, pageSize = PAGE_SIZE, pageToken = "" }: { signal?: AbortSignal; pageSize?: number; pageToken?: string },
): AsyncGenerator<FileInfo> {
  const page = (token: string) =>
    channel.call(FileService.method.listDirectory, { ...directory, pageSize, pageToken: token }, { signal });
  return pagedEntries(page, pageToken, MAX_EMPTY_PAGES);
}

/** Fetches a page only when its first entry is wanted. */
export async function* pagedEntries<Entry>(
  fetchPage: (token: string) => Promise<{ entries: Entry[]; nextPageToken: string }>,
  firstToken: string,
  maxEmptyPages: number,
): AsyncGenerator<Entry> {
  let token = firstToken;
  let emptyPages = 0;
  do {
    const page = await fetchPage(token);
    emptyPages = page.entries.length === 0 ? emptyPages + 1 : 0;
    if (emptyPages > maxEmptyPages || (token !== "" && page.nextPageToken === token))
      throw brokenReply("its listing does not move on");
    yield* page.entries;
    token = page.nextPageToken;
  } while (token !== "");
}

/**
 * Returns a function to call for each entry that is kept in memory. It throws once the entries exceed the limit, since
 * a hostile guest can invent entries without end.
 */
export function entryMemoryLimit(remedy: string): (entry: FileInfo, moreBytes?: number) => void {
  let heldBytes = 0;
  return ({ name, nameBytes, linkTarget, linkTargetBytes }, moreBytes = 0) => {
    heldBytes += ENTRY_BYTES + moreBytes + name.length + nameBytes.length + linkTarget.length + linkTargetBytes.length;
    if (heldBytes > MAX_HELD_BYTES)
      throw new VMError("QUOTA_EXCEEDED", `there are too many entries to hold in memory: ${remedy}`);
  };
}
