// The bundle that `guestwire upgrade` sends to a running guest.
import { createHash } from "node:crypto";
import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { VERSION } from "@guestwire/protocol";
import {
  BUNDLE_FOLDERS,
  type BundleListing,
  type Installed,
  MANIFEST,
  type Manifest,
} from "@guestwire/protocol/bundle";
import { parseArchitecture } from "./architecture.ts";
import { ownFiles } from "./bundle.ts";
import { type Content, copy, type FileTree, openContent } from "./file-tree.ts";

export interface OutgoingBundle {
  manifest: Manifest;
  files: BundleListing;
  /** Reads one file, to send it to a guest that does not have it. */
  read(path: string): AsyncIterable<Buffer>;
}

const GUESTWIRE_FILE = /^(agent|bin|licenses\/guestwire)\/|^[^/]*$/;

/** The bundle in a folder, as it is now. */
export async function readBundle(folder: string): Promise<OutgoingBundle> {
  const manifest: Manifest | undefined = await readFile(join(folder, MANIFEST), "utf8")
    .then(JSON.parse)
    .catch(() => undefined);
  if (typeof manifest?.arch !== "string") {
    throw new Error(
      `${folder} is not a folder with a valid ${MANIFEST}: make one with guestwire bundle --out, or unpack its archive`,
    );
  }
  const tree: FileTree = {};
  const add = async (path: string): Promise<void> => {
    const status = await stat(join(folder, path));
    if (status.isFile()) tree[path] = copy(join(folder, path), status.mode);
    else for (const name of await readdir(join(folder, path))) await add(`${path}/${name}`);
  };
  for (const name of await readdir(folder)) if (name === MANIFEST || BUNDLE_FOLDERS.includes(name)) await add(name);
  return describe(manifest, tree, {});
}

/**
 * A bundle of this release of guestwire that keeps the guest's own Node. Whoever built the image chose that Node, and
 * the one that runs this command may be older, or for another system.
 */
export function ownBundleFor({ manifest, files }: Installed): Promise<OutgoingBundle> {
  const kept = Object.fromEntries(Object.entries(files).filter(([path]) => !GUESTWIRE_FILE.test(path)));
  return describe({ ...manifest, version: VERSION }, ownFiles(parseArchitecture(manifest.arch), manifest.node), kept);
}

async function describe(manifest: Manifest, tree: FileTree, kept: BundleListing): Promise<OutgoingBundle> {
  const files = { ...kept };
  const contents = new Map<string, Content>();
  for (const [path, entry] of Object.entries(tree)) {
    if (entry.kind !== "file") continue;
    const { size, chunks } = await openContent(entry.content);
    const hash = createHash("sha256");
    for await (const bytes of chunks) hash.update(bytes);
    files[path] = { size, sha256: hash.digest("hex"), executable: (entry.mode & 0o100) !== 0 };
    contents.set(path, entry.content);
  }
  return {
    manifest,
    files,
    async *read(path) {
      yield* (await openContent(contents.get(path) as Content)).chunks;
    },
  };
}
