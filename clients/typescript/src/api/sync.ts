import type { FileOptions } from "./options.ts";

export interface SyncOptions extends FileOptions {
  /** With "in", the default, the source is on the host and the destination in the guest. "out" is the reverse. */
  direction?: "in" | "out";
  /** Leaves out what git would ignore. Default true. */
  gitignore?: boolean;
  /** Further paths to skip. Each pattern is read like a line of a .gitignore at the top of the source. */
  exclude?: string | readonly string[];
  /** Removes the paths that exist only in the destination, unless they are excluded or ignored. */
  delete?: boolean;
  /** Changes nothing, and resolves with what would be done. */
  dryRun?: boolean;
  /** Compares the content of files even if their sizes and modification times are equal. */
  checksum?: boolean;
}

/** What a sync changed. Each list is sorted, and its paths are relative to the top of the tree. */
export interface SyncResult {
  /** The files and links whose content was transferred. */
  sent: string[];
  /** The folders that were created, and the paths of which only the mode or the time was changed. */
  updated: string[];
  /** The paths that were removed, including the contents of removed folders and paths replaced by another type. */
  deleted: string[];
  /** The FIFOs, sockets and devices in the source, which are not synced. */
  skipped: string[];
  /** The total size of the files in `sent`. */
  bytes: number;
}

/**
 * A continuous sync. It yields the result of the first sync, and then one result for each later change of the source.
 * It syncs only while you are waiting for the next result.
 */
export interface KeptInSync extends AsyncIterable<SyncResult>, AsyncDisposable {
  /** Ends the iteration, as leaving a `for await` loop does. Resolves once no more files will be changed. */
  close(): Promise<void>;
}
