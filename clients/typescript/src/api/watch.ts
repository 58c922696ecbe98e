import type { FileEventTypeName } from "@guestwire/protocol";
import type { FileOptions } from "./options.ts";

export interface WatchOptions extends FileOptions {
  /** Also watches every subfolder, including those that are created later. */
  recursive?: boolean;
  /** Globs for paths to skip. A path that matches is neither watched nor reported, and nor is anything inside it. */
  exclude?: string | readonly string[];
  /**
   * Resumes after the event with this `cursor`, from an earlier watch with the same path and options. If the agent
   * cannot resume there, the first event is `overflow`.
   */
  cursor?: string;
}

export interface FileEvent {
  /**
   * What happened. A rename is reported as `removed` and `created`. `overflow` means that events at or under `path`
   * were lost, so you should read that path again.
   */
  type: FileEventTypeName;
  /** The path relative to the watched folder, or "." for the watched path itself. */
  path: string;
  /** The exact bytes of the path. Set only if the path is not valid UTF-8, in which case `path` contains U+FFFD. */
  pathBytes?: Uint8Array;
  isDirectory: boolean;
  /** The position after this event. Pass it as the `cursor` option to resume from here. */
  cursor: string;
}

/** Yields the changes under a path, in order. Leaving a `for await` loop closes the watch, as does closing the `VM`. */
export interface Watch extends AsyncIterableIterator<FileEvent>, AsyncDisposable {
  /** The position after the last event that was yielded. */
  readonly cursor: string;
  /** Ends the iteration and removes the watch from the guest. It never rejects. */
  close(): Promise<void>;
}
