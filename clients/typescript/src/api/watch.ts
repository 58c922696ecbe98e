import type { FileEventTypeName } from "@guestwire/protocol";
import type { FileOptions } from "./files.ts";

export interface WatchOptions extends FileOptions {
  /** Also watches every folder below, those that appear later included. */
  recursive?: boolean;
  /** Globs. What matches one is not watched or reported, nor is anything in it. */
  exclude?: string | readonly string[];
  /** Goes on after an event of an earlier watch with the same path and options, or begins with `overflow` if it cannot. */
  cursor?: string;
}

export interface FileEvent {
  /** A rename is `removed` and `created`. `overflow` says that events at or under `path` were lost: look at it again. */
  type: FileEventTypeName;
  /** From the watched folder, and "." for the watched path itself. */
  path: string;
  /** Only for a path that is not UTF-8, which `path` shows with U+FFFD. */
  pathBytes?: Uint8Array;
  isDirectory: boolean;
  /** The position after this event. */
  cursor: string;
}

/** The changes under a path, in order. Leaving a `for await` loop over it closes it, and so does closing the VM. */
export interface Watch extends AsyncIterableIterator<FileEvent>, AsyncDisposable {
  /** The position after the last event that was taken. */
  readonly cursor: string;
  /** Ends the iteration, and the watch in the guest. It never fails. */
  close(): Promise<void>;
}
