// Installs a bundle in a tree of inodes, so that the kernel's default, /sbin/init, starts it.

import { BUNDLE_FOLDERS, MANIFEST } from "@guestwire/protocol/bundle";
import { BUNDLE_HOME, type Bundle } from "../bundle.ts";
import { type FileTree, listTree } from "../file-tree.ts";
import { detectInit, type ImageView, type InitSystem, installedFiles } from "../install.ts";
import { readSmallFile } from "./content.ts";
import { inodeOf } from "./entry-inode.ts";
import {
  type Folder,
  find,
  inodeAt,
  newFolder,
  put,
  type RawName,
  remove,
  resolveParents,
  resolvePath,
  shown,
  toRaw,
} from "./inodes.ts";

/** systemd and OpenRC skip much of the boot if they find one of these files, which `docker export` leaves in. */
const CONTAINER_MARKERS = [".dockerenv", "run/.containerenv"];

/**
 * Returns the init system that will start the agent. If `init` is not given, that is the image's own if it can be used.
 */
export async function addAgent(root: Folder, bundle: Bundle, init?: InitSystem): Promise<InitSystem> {
  const view = viewOf(root);
  if (init && init !== "guestwire" && !(await view.exists("sbin/init"))) {
    throw new Error(`it has no /sbin/init, so ${init} cannot start the agent: leave --init out`);
  }
  init ??= (await hasWorkingInit(view)) ? await detectInit(view) : "guestwire";
  if (init === "guestwire") renameOriginalInit(root);
  for (const path of CONTAINER_MARKERS) remove(root, resolveParents(root, path));
  clearEarlierBundle(root);
  await addFiles(root, await installedFiles(bundle, view, init));
  return init;
}

function viewOf(root: Folder): ImageView {
  return {
    realName: async (path) => resolvePath(root, path).at(-1) ?? "",
    exists: async (path) => find(root, path) !== undefined,
    isTaken: async (path) => inodeAt(root, resolveParents(root, path)) !== undefined,
    read: async (path) => (await readSmallFile(root, path))?.toString() ?? "",
  };
}

/** Alpine's container images have busybox's init, but its inittab hands the boot to OpenRC, which is not installed. */
async function hasWorkingInit(view: ImageView): Promise<boolean> {
  const needsOpenRc = /^[^#\n]*\/sbin\/openrc\b/m.test(await view.read("etc/inittab"));
  return (await view.exists("sbin/init")) && (!needsOpenRc || (await view.exists("sbin/openrc")));
}

function renameOriginalInit(root: Folder): void {
  const names = resolveParents(root, "sbin/init");
  const init = inodeAt(root, names);
  if (!init || resolvePath(root, "sbin/init").at(-1) === "guestwire-init") return;
  remove(root, names);
  put(root, resolveParents(root, "sbin/init.original"), init);
}

function clearEarlierBundle(root: Folder): void {
  const home = find(root, BUNDLE_HOME);
  if (home?.kind !== "folder" || home.children.size === 0) return;
  if (!home.children.has(MANIFEST)) throw new Error(`its ${BUNDLE_HOME} holds files that are not a guestwire bundle`);
  for (const name of BUNDLE_FOLDERS) home.children.delete(name);
}

/** Adds the tree's entries to the image. Existing files are replaced, and existing folders are left as they are. */
async function addFiles(root: Folder, tree: FileTree): Promise<void> {
  for (const [name, entry] of listTree(tree)) {
    const path = toRaw(name);
    if (entry.kind === "folder") provideFolder(root, path, entry.mode);
    else put(root, resolveParents(root, path), await inodeOf(entry));
  }
}

/** Returns the folder at this path, creating it with root as its owner if need be. Throws if a file is in the way. */
export function provideFolder(root: Folder, path: RawName, mode?: number): Folder {
  const names = resolvePath(root, path);
  for (let depth = 1; depth <= names.length; depth++) {
    const above = names.slice(0, depth);
    const present = inodeAt(root, above);
    if (!present) put(root, above, newFolder(depth === names.length ? mode : undefined));
    else if (present.kind !== "folder") throw new Error(`its ${shown(`/${above.join("/")}`)} must be a folder`);
  }
  return inodeAt(root, names) as Folder;
}
