import type { FileTypeName } from "@guestwire/protocol";
import type { FileOptions } from "./options.ts";
import type { KeptInSync, SyncOptions, SyncResult } from "./sync.ts";
import type { Watch, WatchOptions } from "./watch.ts";

/** A path in the guest. A relative path starts at the workspace. Pass bytes for a path that is not valid UTF-8. */
export type GuestPath = string | Uint8Array;
/** The content of a file to write. A string is written as UTF-8. */
export type FileContent = string | Uint8Array | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array>;

/** The metadata of a file, folder or link in the guest. */
export interface FileInfo {
  /** The last part of the path. */
  name: string;
  /** The exact bytes of the name. Set only if the name is not valid UTF-8, in which case `name` contains U+FFFD. */
  nameBytes?: Uint8Array;
  type: FileTypeName | "unknown";
  /** The size in bytes. For a file in /proc or /sys, it is unrelated to the length of the content. */
  size: number;
  /** The permission bits (the low 12 bits of the mode), such as 0o644. */
  mode: number;
  uid: number;
  gid: number;
  modifiedAt: Date;
  /** The path that a symbolic link points to. Set only for a symbolic link. */
  linkTarget?: string;
  /** The exact bytes of `linkTarget`. Set only if the target is not valid UTF-8. */
  linkTargetBytes?: Uint8Array;
  /**
   * An opaque value that changes whenever the file does. Pass it as `ifVersion` to make a write or an edit conditional.
   * Only `stat`, `write` and `edit` set it, and only for a regular file.
   */
  version?: string;
}

export interface FoundFile extends FileInfo {
  /** The path relative to the folder that was searched, with no leading "./". */
  path: string;
  /** The exact bytes of the path. Set only if the path is not valid UTF-8, in which case `path` contains U+FFFD. */
  pathBytes?: Uint8Array;
  /** Why this folder could not be searched, such as "EACCES". Such a folder is reported even if it does not match. */
  errno?: string;
}

/**
 * The results of `files.find`. Iterate with `for await` to fetch them a page at a time, or `await` this object to get
 * the whole list. The search starts only when you do one of the two.
 */
export interface Found extends AsyncIterable<FoundFile>, Promise<FoundFile[]> {}

export interface RangeOptions extends FileOptions {
  /** The byte offset at which to start reading. Default 0. */
  offset?: number;
  /** The maximum number of bytes to read. Default: up to the end of the file. */
  length?: number;
}

export interface ReadFileOptions extends RangeOptions {
  /** The read rejects with `QUOTA_EXCEEDED` if it would return more bytes than this. Default 256 MiB. */
  maxBytes?: number;
}

export interface ReadTextOptions extends ReadFileOptions {
  /** Replaces invalid UTF-8 with U+FFFD instead of rejecting. Writing such text back loses the original bytes. */
  lossy?: boolean;
}

/**
 * Options for `files.find`. A glob with no "/" matches names at any depth. A glob with a "/" matches the path relative
 * to the searched folder.
 */
export interface FindOptions extends FileOptions {
  /** Reports only the entries that match at least one of these globs. */
  glob?: string | string[];
  /** Skips the entries that match any of these globs. A folder that matches is not searched. */
  exclude?: string | string[];
  /** How many levels to search: 1 means only the folder's own entries. Default: no limit. */
  depth?: number;
  /** Reports only the entries of this type. */
  type?: FileTypeName;
  /** The maximum number of entries to fetch from the guest in one call. */
  pageSize?: number;
}

export interface EditOptions extends FileOptions {
  /** The exact content to replace. It is not a pattern. A string is matched as its UTF-8 bytes. */
  old: string | Uint8Array;
  /** The content to put in place of `old`. */
  new: string | Uint8Array;
  /** Replaces every occurrence of `old`. Without this option, the edit rejects if there is more than one. */
  all?: boolean;
  /** Edits the file only if it still has this `version`. Otherwise the call rejects with `INVALID_STATE`. */
  ifVersion?: string;
}

export interface FileAttributes {
  /** The permission bits, such as 0o600. No umask is applied. */
  mode?: number;
  modifiedAt?: Date;
}

/** Options for `files.write`. Without `mode`, an existing file keeps its mode and a new file gets 0o644. */
export interface WriteFileOptions extends FileOptions, FileAttributes {
  /** Creates any missing parent folders. */
  createParents?: boolean;
  /** Rejects with `ALREADY_EXISTS` if anything exists at the path. */
  exclusive?: boolean;
  /** Flushes the file to disk before resolving, so that it survives a power cut. */
  sync?: boolean;
  /** Writes the file only if it still has this `version`. Otherwise the call rejects with `INVALID_STATE`. */
  ifVersion?: string;
  /** Appends the content to the file, creating the file if necessary. `mode` then applies only to a new file. */
  append?: boolean;
}

export interface CopyProgress {
  /** The number of files, folders and links copied so far. */
  entries: number;
  totalEntries: number;
  bytes: number;
  totalBytes: number;
}

export interface CopyOptions extends FileOptions {
  /** Allows the source to be a folder, which is copied with everything in it. */
  recursive?: boolean;
  /** Called repeatedly with the progress of the copy. */
  onProgress?: (progress: CopyProgress) => void;
}

export interface CopyOutOptions extends CopyOptions {
  /**
   * Treats the guest path as a shell pattern, as `files.glob` does. The copy rejects with `NOT_FOUND` if nothing
   * matches. If several paths match, the destination must be a folder.
   */
  glob?: boolean;
}

export interface CopyResult {
  entries: number;
  bytes: number;
  /** The paths of FIFOs, sockets and devices in the tree, which are not copied. */
  skipped: string[];
}

export interface PathOptions extends FileOptions {
  /** Returns each path as bytes. Without this option, a path that is not UTF-8 rejects with `INVALID_ARGUMENT`. */
  bytes?: boolean;
}

/**
 * Reads and changes files in the guest. Every call continues after a lost connection, and a change that has to be
 * retried is never applied twice.
 */
export interface Files {
  /** Reads a file, or a range of it, into memory. For a large file, use `readStream`. */
  read(path: GuestPath, options?: ReadFileOptions): Promise<Uint8Array>;
  /**
   * Reads a file as UTF-8 text, keeping any byte order mark. Rejects with `INVALID_ARGUMENT` if the file is not valid
   * UTF-8, unless `lossy` is set.
   */
  readText(path: GuestPath, options?: ReadTextOptions): Promise<string>;
  /**
   * Reads a file of any size as a stream. The stream fails with `INTERRUPTED` if bytes that were already read change
   * before it reaches the end.
   */
  readStream(path: GuestPath, options?: RangeOptions): ReadableStream<Uint8Array>;
  /**
   * Creates a file or replaces its content. An existing file keeps its mode, owner and other attributes. If the write
   * fails, the file keeps its old content.
   */
  write(path: GuestPath, content: FileContent, options?: WriteFileOptions): Promise<FileInfo>;
  /** Writes a string to a file as UTF-8. It behaves like `write` in every other way. */
  writeText(path: GuestPath, text: string, options?: WriteFileOptions): Promise<FileInfo>;
  /**
   * Replaces `old` with `new` inside a file, in one step, and keeps every other byte. Rejects with `INVALID_STATE` if
   * `old` is not in the file, or occurs more than once and `all` is not set.
   */
  edit(path: GuestPath, options: EditOptions): Promise<FileInfo & { replaced: number }>;
  /** Returns the metadata of a path. It follows a symbolic link unless `follow` is false. */
  stat(path: GuestPath, options?: FileOptions & { follow?: boolean }): Promise<FileInfo>;
  /** Returns whether anything exists at the path. Rejects if the user lacks the permission to find out. */
  exists(path: GuestPath, options?: FileOptions & { follow?: boolean }): Promise<boolean>;
  /** Returns the absolute path of an existing file, with every symbolic link, "." and ".." resolved. */
  realpath(path: GuestPath, options: PathOptions & { bytes: true }): Promise<Uint8Array>;
  realpath(path: GuestPath, options?: PathOptions & { bytes?: false }): Promise<string>;
  /** Searches a folder recursively, depth first and in order of name. Symbolic links inside it are not followed. */
  find(path: GuestPath, options?: FindOptions): Found;
  /** Returns the paths that a shell would expand the pattern to. The list is empty if nothing matches. */
  glob(pattern: string, options: PathOptions & { bytes: true }): Promise<Uint8Array[]>;
  glob(pattern: string, options?: PathOptions & { bytes?: false }): Promise<string[]>;
  /** Returns every entry of a directory, sorted by name. Symbolic links among them are not followed. */
  list(path: GuestPath, options?: FileOptions): Promise<FileInfo[]>;
  /** Yields the entries of a directory, sorted by name. Unlike `list`, it fetches them a page at a time. */
  entries(path: GuestPath, options?: FileOptions & { pageSize?: number }): AsyncIterableIterator<FileInfo>;
  /** Creates a directory. With `createParents`, it behaves like `mkdir -p`. */
  makeDirectory(path: GuestPath, options?: FileOptions & { mode?: number; createParents?: boolean }): Promise<void>;
  /** Creates a symbolic link at `path` that points to `target`. It replaces anything at `path` except a directory. */
  makeSymlink(path: GuestPath, target: GuestPath, options?: FileOptions): Promise<void>;
  /** Sets the mode or the modification time of a path, or both. */
  setAttributes(path: GuestPath, attributes: FileAttributes, options?: FileOptions): Promise<void>;
  /**
   * Moves a file or folder. Between file systems, it copies the source and then removes it. An existing destination is
   * replaced unless `exclusive` is set.
   */
  move(path: GuestPath, destination: GuestPath, options?: FileOptions & { exclusive?: boolean }): Promise<void>;
  /** Removes a file, a link or an empty folder. With `recursive`, it removes a folder and everything in it. */
  remove(path: GuestPath, options?: FileOptions & { recursive?: boolean; ignoreMissing?: boolean }): Promise<void>;
  /** Watches a folder or a file for changes. Resolves once the watch is in place, so no later change is missed. */
  watch(path: GuestPath, options?: WatchOptions): Promise<Watch>;
  /**
   * Replaces a leading `~` with the user's home directory, and returns any other path unchanged. No other call treats
   * `~` specially.
   */
  expandHome(path: string, options?: FileOptions): Promise<string>;
  /**
   * Makes the destination match the source, transferring only what differs and skipping what git ignores. The source is
   * on the host unless `direction` is "out". Node only.
   */
  sync(source: string, destination: string, options?: SyncOptions): Promise<SyncResult>;
  /** Runs `sync` once, and again whenever the source changes. Iterate the result to drive it. Node only. */
  keepInSync(source: string, destination: string, options?: Omit<SyncOptions, "dryRun">): KeptInSync;
  /**
   * Copies a file, a folder or a pipe from the host to the guest. If the destination is a folder, the source goes
   * inside it. Files and folders that already exist keep their mode. Node only.
   */
  copyIn(hostPath: string, guestPath: string, options?: CopyOptions): Promise<CopyResult>;
  /**
   * Copies a file or a folder from the guest to the host. If the destination is a folder, the source goes inside it.
   * Nothing that the guest sends can make the copy write outside the destination. Node only.
   */
  copyOut(guestPath: string, hostPath: string, options?: CopyOutOptions): Promise<CopyResult>;
}
