import type { FileOptions } from "./files.ts";

export interface SyncOptions extends FileOptions {
  /** With "in", the default, the source is on the host and the destination in the guest. "out" is the reverse. */
  direction?: "in" | "out";
  /** Leaves out what git would ignore. Default true. */
  gitignore?: boolean;
  /** Also leaves these out. Each is written as a line of a .gitignore at the top of the source. */
  exclude?: string | readonly string[];
  /** Removes what only the destination has, unless that is excluded or ignored. */
  delete?: boolean;
  /** Changes nothing, and resolves with what would be done. */
  dryRun?: boolean;
  /** Compares the content even of files that have the same size and time. */
  checksum?: boolean;
}

/** Each list has paths from the top of the tree, in order. */
export interface SyncResult {
  /** Files and links whose content travelled. */
  sent: string[];
  /** Folders that were made, and whatever had only its mode or time set. */
  updated: string[];
  /** With all that a removed folder held, and what gave way to something of another type. */
  deleted: string[];
  /** FIFOs, sockets and devices in the source. */
  skipped: string[];
  /** The size of the files in `sent`. */
  bytes: number;
}

/** Yields the result of the first sync, and one for each later change. It syncs only while it is being iterated. */
export interface KeptInSync extends AsyncIterable<SyncResult>, AsyncDisposable {
  /** Ends the iteration, as leaving a `for await` does. It resolves once nothing more will be changed. */
  close(): Promise<void>;
}
