import type { FileTypeName } from "@guestwire/protocol";
import type { CallOptions } from "./options.ts";
import type { KeptInSync, SyncOptions, SyncResult } from "./sync.ts";
import type { Watch, WatchOptions } from "./watch.ts";

/** A relative path starts at the workspace. Bytes are for a name that is not UTF-8. */
export type GuestPath = string | Uint8Array;
export type FileContent = string | Uint8Array | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array>;

export interface FileInfo {
  /** The last part of the path. */
  name: string;
  /** Only for a name that is not UTF-8, which `name` shows with U+FFFD. */
  nameBytes?: Uint8Array;
  type: FileTypeName | "unknown";
  /** Says nothing of the content of a file in /proc or /sys. */
  size: number;
  /** The low 12 bits, such as 0o644. */
  mode: number;
  uid: number;
  gid: number;
  modifiedAt: Date;
  /** Only for a symbolic link. */
  linkTarget?: string;
  linkTargetBytes?: Uint8Array;
  /** Opaque, and different after any change: see `ifVersion`. Only `stat`, `write` and `edit` give it, for a regular file. */
  version?: string;
}

export interface FoundFile extends FileInfo {
  /** From the folder that was searched, with no "./". */
  path: string;
  /** Only for a path that is not UTF-8, which `path` shows with U+FFFD. */
  pathBytes?: Uint8Array;
  /** Why a folder could not be searched, such as "EACCES". Such a folder is given whether it matches or not. */
  errno?: string;
}

/** Iterate it to fetch a page at a time, or await it for the whole list. Nothing is searched until then. */
export interface Found extends AsyncIterable<FoundFile>, Promise<FoundFile[]> {}

export interface FileOptions extends CallOptions {
  /** Whose rights the call has: a name or uid, with an optional ":group". Default: the user that commands get. */
  user?: string;
}

export interface RangeOptions extends FileOptions {
  offset?: number;
  /** Default: to the end of the file. */
  length?: number;
}

export interface ReadFileOptions extends RangeOptions {
  /** More than this is `QUOTA_EXCEEDED`. Default 256 MiB. */
  maxBytes?: number;
}

export interface ReadTextOptions extends ReadFileOptions {
  /** Shows bytes that are not UTF-8 as U+FFFD. Writing such text back destroys them. */
  lossy?: boolean;
}

/** A glob with no "/" matches names at any depth, and any other matches the path from the folder. */
export interface FindOptions extends FileOptions {
  /** An entry must match one of these. */
  glob?: string | string[];
  /** An entry that matches one of these is left out, with all that is in it. */
  exclude?: string | string[];
  /** 1 is the folder's own entries. Default: no limit. */
  depth?: number;
  type?: FileTypeName;
  pageSize?: number;
}

export interface EditOptions extends FileOptions {
  /** What to replace, exactly. A string stands for its UTF-8. */
  old: string | Uint8Array;
  new: string | Uint8Array;
  /** Replaces every occurrence. Without it, several are refused. */
  all?: boolean;
  /** As for `write`. */
  ifVersion?: string;
}

export interface FileAttributes {
  /** No umask is applied. */
  mode?: number;
  modifiedAt?: Date;
}

/** The mode defaults to that of the file that is replaced, or 0o644. */
export interface WriteFileOptions extends FileOptions, FileAttributes {
  createParents?: boolean;
  /** `ALREADY_EXISTS` if anything is at the path. */
  exclusive?: boolean;
  /** Resolves only when the file would outlast a power cut. */
  sync?: boolean;
  /** `INVALID_STATE`, with nothing written, unless the file still has this `version`. */
  ifVersion?: string;
  /** Adds the content at the end of the file, or creates the file. `mode` is then only for a new one. */
  append?: boolean;
}

export interface CopyProgress {
  /** Files, folders and links. */
  entries: number;
  totalEntries: number;
  bytes: number;
  totalBytes: number;
}

export interface CopyOptions extends FileOptions {
  /** Needed for a folder. */
  recursive?: boolean;
  onProgress?: (progress: CopyProgress) => void;
}

export interface CopyOutOptions extends CopyOptions {
  /** The guest's path is a pattern, as for `glob`. No match is `NOT_FOUND`, and several need a folder to go into. */
  glob?: boolean;
}

export interface CopyResult {
  entries: number;
  bytes: number;
  /** The paths of FIFOs, sockets and devices in the tree, which are not copied. */
  skipped: string[];
}

export interface PathOptions extends FileOptions {
  /** Gives each path as bytes. Without this, a path that is not UTF-8 is `INVALID_ARGUMENT`. */
  bytes?: boolean;
}

/** The guest's files. Every call outlasts a lost connection, and a change is made once. */
export interface Files {
  read(path: GuestPath, options?: ReadFileOptions): Promise<Uint8Array>;
  /** As UTF-8. Other bytes are `INVALID_ARGUMENT`, unless `lossy` is set. A byte order mark is kept. */
  readText(path: GuestPath, options?: ReadTextOptions): Promise<string>;
  /** For a file of any size. If what was read changes before the end, the stream fails with `INTERRUPTED`. */
  readStream(path: GuestPath, options?: RangeOptions): ReadableStream<Uint8Array>;
  /** Creates a file, or replaces its content and nothing else about it. After a failure it has the old content. */
  write(path: GuestPath, content: FileContent, options?: WriteFileOptions): Promise<FileInfo>;
  writeText(path: GuestPath, text: string, options?: WriteFileOptions): Promise<FileInfo>;
  /** Replaces `old` and keeps every other byte, in one step. No match, or several, is `INVALID_STATE`. */
  edit(path: GuestPath, options: EditOptions): Promise<FileInfo & { replaced: number }>;
  /** Follows a symbolic link, unless `follow` is false. */
  stat(path: GuestPath, options?: FileOptions & { follow?: boolean }): Promise<FileInfo>;
  /** False only if nothing is there. If the user may not look, that is an error. */
  exists(path: GuestPath, options?: FileOptions & { follow?: boolean }): Promise<boolean>;
  /** The absolute path of a file that exists, with every link, "." and ".." resolved. */
  realpath(path: GuestPath, options: PathOptions & { bytes: true }): Promise<Uint8Array>;
  realpath(path: GuestPath, options?: PathOptions & { bytes?: false }): Promise<string>;
  /** Searches a tree in the guest, depth first and by name. It follows no link in it. */
  find(path: GuestPath, options?: FindOptions): Found;
  /** The paths that a shell would expand the pattern to, or none. */
  glob(pattern: string, options: PathOptions & { bytes: true }): Promise<Uint8Array[]>;
  glob(pattern: string, options?: PathOptions & { bytes?: false }): Promise<string[]>;
  /** Every entry of a directory, by name. Symbolic links are not followed. */
  list(path: GuestPath, options?: FileOptions): Promise<FileInfo[]>;
  /** As `list`, fetched a page at a time. */
  entries(path: GuestPath, options?: FileOptions & { pageSize?: number }): AsyncIterableIterator<FileInfo>;
  /** With `createParents` it is `mkdir -p`. */
  makeDirectory(path: GuestPath, options?: FileOptions & { mode?: number; createParents?: boolean }): Promise<void>;
  /** Makes `path` a link to `target`, replacing anything there but a directory. */
  makeSymlink(path: GuestPath, target: GuestPath, options?: FileOptions): Promise<void>;
  setAttributes(path: GuestPath, attributes: FileAttributes, options?: FileOptions): Promise<void>;
  /** Renames, or copies and removes between file systems. It replaces the destination unless `exclusive` is set. */
  move(path: GuestPath, destination: GuestPath, options?: FileOptions & { exclusive?: boolean }): Promise<void>;
  remove(path: GuestPath, options?: FileOptions & { recursive?: boolean; ignoreMissing?: boolean }): Promise<void>;
  /** Reports the changes to a folder or a file. It resolves once the watch is in place, so no later change is missed. */
  watch(path: GuestPath, options?: WatchOptions): Promise<Watch>;
  /** Gives `~` and `~/x` the meaning that they have in the user's shell, which no other call does. Any other path stays. */
  expandHome(path: string, options?: FileOptions): Promise<string>;
  /** Node only. Makes the destination hold what the source does, but for what git ignores. Only what differs travels. */
  sync(source: string, destination: string, options?: SyncOptions): Promise<SyncResult>;
  /** Node only. Syncs, and does so again whenever the source changes. */
  keepInSync(source: string, destination: string, options?: Omit<SyncOptions, "dryRun">): KeptInSync;
  /** Node only. Copies a file, a tree or a pipe: into the destination, if that is a folder. What exists keeps its mode. */
  copyIn(hostPath: string, guestPath: string, options?: CopyOptions): Promise<CopyResult>;
  /** Node only. As `copyIn`. Nothing that the guest sends can make it write outside the destination. */
  copyOut(guestPath: string, hostPath: string, options?: CopyOutOptions): Promise<CopyResult>;
}
