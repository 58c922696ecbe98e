// A file system that exists only in this process's memory. An inode holds a file's metadata, and says where on the host
// its bytes are. No name from an archive is ever passed to the host's kernel, so no name can lead out of the image.
import { FIXED_TIME } from "../file-tree.ts";

/** A name or a path as a latin1 string, with one character for each byte, since names in Linux need not be UTF-8. */
export type RawName = string;

/** A range of bytes in a file on the host. */
export interface Extent {
  file: string | Buffer;
  offset: number;
  size: number;
}

export interface Metadata {
  /** The permission bits, without the file's type. */
  mode: number;
  uid: number;
  gid: number;
  modifiedS: number;
  /** Extended attributes. Like the names, the values are strings with one character for each byte. */
  attributes?: Map<RawName, string>;
}

export type Folder = Metadata & { kind: "folder"; children: Map<RawName, Inode> };
export type File = Metadata & { kind: "file"; content: Extent | Buffer };

/** A file with hard links is one such object under several names. */
export type Inode =
  | Folder
  | File
  | (Metadata & { kind: "symlink"; target: RawName })
  | (Metadata & { kind: "character" | "block" | "fifo"; major: number; minor: number });

const MAX_LINKS = 40;
const MAX_NAME_BYTES = 255;
export const MAX_PATH_BYTES = 4095;
/** The highest uid or gid. */
export const MAX_ID = 2 ** 32 - 2;

export function toRaw(text: string): RawName {
  return Buffer.from(text).toString("latin1");
}

/** A name as a message shows it. */
export function shown(name: RawName): string {
  return quoted(Buffer.from(name, "latin1").toString());
}

export function quoted(text: string): string {
  return JSON.stringify(text.length > 200 ? `${text.slice(0, 200)}…` : text);
}

export function ownedByRoot(mode: number): Metadata {
  return { mode, uid: 0, gid: 0, modifiedS: FIXED_TIME.getTime() / 1000 };
}

export function newFolder(mode = 0o755): Folder {
  return { ...ownedByRoot(mode), kind: "folder", children: new Map() };
}

export function sizeOf({ content }: File): number {
  return Buffer.isBuffer(content) ? content.length : content.size;
}

/**
 * Resolves every symbolic link in `path` as the guest would, and returns the names from the root. They need not exist.
 */
export function resolvePath(root: Folder, path: RawName): RawName[] {
  const pending = path.split("/").reverse();
  const names: RawName[] = [];
  const inodes: (Inode | undefined)[] = [];
  for (let links = 0, name = pending.pop(); name !== undefined; name = pending.pop()) {
    if (name === "" || name === ".") continue;
    if (name === "..") {
      names.pop();
      inodes.pop();
      continue;
    }
    const inode = childOf(inodes.length > 0 ? inodes.at(-1) : root, name);
    if (inode?.kind !== "symlink") {
      names.push(name);
      inodes.push(inode);
      continue;
    }
    if (++links > MAX_LINKS) throw new Error(`${shown(path)} is a loop of symbolic links`);
    if (inode.target.startsWith("/")) names.length = inodes.length = 0;
    pending.push(...inode.target.split("/").reverse());
  }
  return names;
}

/** Like `resolvePath`, but a link at the very end is not followed. */
export function resolveParents(root: Folder, path: RawName): RawName[] {
  const names = path.split("/").filter((name) => name !== "" && name !== ".");
  const last = names.pop();
  if (last === undefined || last === "..") return resolvePath(root, path);
  return [...resolvePath(root, names.join("/")), last];
}

export function inodeAt(root: Folder, names: RawName[]): Inode | undefined {
  return names.reduce<Inode | undefined>(childOf, root);
}

/** Returns the inode at the path, following symbolic links as `stat` does. */
export function find(root: Folder, path: RawName): Inode | undefined {
  return inodeAt(root, resolvePath(root, path));
}

function childOf(inode: Inode | undefined, name: RawName): Inode | undefined {
  return inode?.kind === "folder" ? inode.children.get(name) : undefined;
}

/**
 * Puts an inode at a path in place of whatever is there, and creates the folders above it. A folder that replaces a
 * folder keeps the old one's contents, and only sets its metadata. `onStep` is called for each component of the path.
 */
export function put(
  root: Folder,
  names: RawName[],
  inode: Inode,
  onStep?: (parent: Folder, name: RawName) => void,
): void {
  checkLength(names);
  let parent = root;
  for (const [depth, name] of names.entries()) {
    onStep?.(parent, name);
    if (depth === names.length - 1 && inode.kind !== "folder") {
      parent.children.set(name, inode);
      return;
    }
    const present = parent.children.get(name);
    const next = present?.kind === "folder" ? present : newFolder();
    parent.children.set(name, next);
    parent = next;
  }
  if (inode.kind !== "folder") throw new Error(`the root is a ${inode.kind}, and must be a folder`);
  const { mode, uid, gid, modifiedS, attributes } = inode;
  Object.assign(parent, { mode, uid, gid, modifiedS, attributes });
}

export function remove(root: Folder, names: RawName[]): void {
  const parent = inodeAt(root, names.slice(0, -1));
  if (parent?.kind === "folder") parent.children.delete(names.at(-1) ?? "");
}

function checkLength(names: RawName[]): void {
  const path = names.join("/");
  if (path.length > MAX_PATH_BYTES) throw new Error(`the path ${shown(path)} has over ${MAX_PATH_BYTES} bytes`);
  if (names.some((name) => name.length > MAX_NAME_BYTES)) {
    throw new Error(`a name in ${shown(path)} has over ${MAX_NAME_BYTES} bytes`);
  }
}

/** Yields every path, starting with ".", with each folder before its contents. */
export function* walk(root: Folder): Generator<[path: RawName, inode: Inode]> {
  yield [".", root];
  const open = [{ path: ".", children: root.children.entries() }];
  for (let folder = open.at(-1); folder; folder = open.at(-1)) {
    const next = folder.children.next();
    if (next.done) {
      open.pop();
      continue;
    }
    const [name, inode] = next.value;
    const path = `${folder.path}/${name}`;
    yield [path, inode];
    if (inode.kind === "folder") open.push({ path, children: inode.children.entries() });
  }
}
