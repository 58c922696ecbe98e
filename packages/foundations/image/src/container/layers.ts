// Lays tar archives over one another, by the rules of the OCI image specification's "Image Layer Filesystem Changeset".
import { posix } from "node:path";
import { type Folder, type Inode, inodeAt, put, type RawName, resolveParents, shown } from "./inodes.ts";
import type { Job } from "./job.ts";
import type { TarEntry } from "./read-tar.ts";

/** `.wh.NAME` deletes NAME of the layers below. */
const WHITEOUT = ".wh.";
/** An entry of this name deletes everything that the lower layers have in its folder. */
const OPAQUE = ".wh..wh..opq";
/** Layers that were made on AUFS keep the targets of their hard links in this folder. */
const AUFS_LINKS = ".wh..wh.plnk";

/**
 * For each folder, the names at or under which the current layer has written. A whiteout applies only to lower layers,
 * so it spares these even if it comes later in the archive.
 */
type Written = Map<Folder, Set<RawName>>;

/**
 * Applies an archive's entries to the tree. In a `plain` archive there are no whiteouts: ".wh." names are ordinary
 * names.
 */
export async function applyArchive(
  root: Folder,
  entries: AsyncIterable<TarEntry>,
  kind: "layer" | "plain",
  job: Job,
): Promise<void> {
  const written: Written = new Map();
  /**
   * Folders from which the lower layers' files are already gone. This keeps many whiteouts from each walking them
   * again.
   */
  const cleared = new Set<Folder>();
  const deleteLower = (parent: Folder, name: RawName): void => {
    const inode = parent.children.get(name);
    if (!written.get(parent)?.has(name)) parent.children.delete(name);
    else if (inode?.kind === "folder") clear(inode);
  };
  const clear = (folder: Folder): void => {
    if (cleared.has(folder)) return;
    cleared.add(folder);
    for (const name of folder.children.keys()) deleteLower(folder, name);
  };
  const noteWritten = (parent: Folder, name: RawName): void => {
    const names = written.get(parent) ?? new Set();
    if (!names.has(name)) job.charge(name);
    written.set(parent, names.add(name));
  };
  for await (const entry of entries) {
    job.signal?.throwIfAborted();
    const names = locate(root, entry.path);
    const name = names.at(-1) ?? "";
    if (kind === "plain" || !name.startsWith(WHITEOUT)) {
      const inode = "inode" in entry ? entry.inode : linkTarget(root, entry.path, entry.sameAs);
      job.chargeDetails(inode);
      job.chargePath(names);
      put(root, names, inode, noteWritten);
      continue;
    }
    const parent = inodeAt(root, names.slice(0, -1));
    if (parent?.kind !== "folder") continue;
    if (name === OPAQUE) clear(parent);
    else deleteLower(parent, name.slice(WHITEOUT.length));
  }
  if (kind === "layer") root.children.delete(AUFS_LINKS);
}

/** As with tar, an absolute path counts from the image's root. */
function locate(root: Folder, path: RawName): RawName[] {
  const clean = posix.normalize(`./${path}`);
  if (clean === ".." || clean.startsWith("../")) throw new Error(`${shown(path)} leads out of the image`);
  return resolveParents(root, clean);
}

function linkTarget(root: Folder, path: RawName, target: RawName): Inode {
  const inode = inodeAt(root, locate(root, target));
  if (inode && inode.kind !== "folder") return inode;
  throw new Error(
    `${shown(path)} is a hard link to ${shown(target)}, which is ${inode ? "a folder" : "not in the image"}`,
  );
}
