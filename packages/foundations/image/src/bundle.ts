import { existsSync, readdirSync } from "node:fs";
import { readdir, realpath, rm } from "node:fs/promises";
import { join } from "node:path";
import { builtFile } from "@guestwire/linux";
import { VERSION } from "@guestwire/protocol";
import { BUNDLE_FOLDERS, keeperPath, LAUNCHER, MANIFEST, type Manifest } from "@guestwire/protocol/bundle";
import { INIT, LIBRARIES, LOADER, NODE } from "@guestwire/protocol/init";
import { type Architecture, parseArchitecture } from "./architecture.ts";
import { endOfLife } from "./end-of-life.ts";
import { below, copy, type FileTree, text } from "./file-tree.ts";
import { runtimeLicences } from "./licences.ts";
import type { Progress } from "./progress.ts";
import { inspectRuntime } from "./runtime.ts";
import { writeFolder } from "./write-folder.ts";
import { writeTarball } from "./write-tarball.ts";

export interface BundleOptions {
  /** The Node binary to pack. The default is the one that is running. */
  node?: string;
  arch?: Architecture;
  progress?: Progress;
}

export interface Bundle {
  arch: Architecture;
  nodeVersion: string;
  /** The bundle's files, laid out as agent/init/launcher.c expects. */
  tree: FileTree;
  /**
   * Files that this Node needs at fixed absolute paths, given relative to the image's root. A Node from nodejs.org has
   * none.
   */
  fixedFiles: FileTree;
  warnings: string[];
}

/** Where a bundle goes in an image. */
export const BUNDLE_HOME = "/opt/guestwire";
const OLDEST_NODE = 20;

/** Lists the files of a bundle: the agent, Node, its libraries and loader, two static programs, and licences. */
export async function planBundle(options: BundleOptions = {}): Promise<Bundle> {
  const arch = parseArchitecture(options.arch);
  const addon = nativeFile(arch, "guestwire.node");
  const runtime = await inspectRuntime(options.node ?? process.execPath, arch, addon, options.progress);
  const licences = runtimeLicences(runtime);
  const tree: FileTree = {
    ...ownFiles(arch, runtime.version),
    [LOADER]: copy(runtime.loader, 0o755),
    [NODE]: copy(runtime.node, 0o755),
    ...below("licenses", licences.tree),
  };
  for (const [name, file] of runtime.libraries) tree[`${LIBRARIES}/${name}`] = copy(file);
  const fixedFiles = Object.fromEntries([...runtime.fixedFiles].map(([path, file]) => [path.slice(1), copy(file)]));
  return {
    arch,
    nodeVersion: runtime.version,
    tree,
    fixedFiles,
    warnings: checkRuntime(runtime.version, licences.missing),
  };
}

/** The files of a bundle that come from guestwire, and not from its Node. */
export function ownFiles(arch: Architecture, nodeVersion: string): FileTree {
  const manifest: Manifest = { version: VERSION, arch, node: nodeVersion };
  const tree: FileTree = {
    [MANIFEST]: text(`${JSON.stringify(manifest, null, 2)}\n`),
    [LAUNCHER]: copy(nativeFile(arch, "guestwire-launcher"), 0o755),
    [INIT]: copy(nativeFile(arch, "guestwire-init"), 0o755),
    [`agent/native/linux-${arch}/guestwire.node`]: copy(nativeFile(arch, "guestwire.node")),
    [keeperPath(arch)]: copy(nativeFile(arch, "guestwire-keeper"), 0o755),
    "licenses/guestwire/LICENSE": copy(builtFile("../LICENSE")),
  };
  for (const name of readdirSync(builtFile(".")).filter((file) => file.startsWith("guestwire-agent"))) {
    tree[name.endsWith(".LICENSES.txt") ? `licenses/guestwire/${name}` : `agent/${name}`] = copy(builtFile(name));
  }
  return tree;
}

function nativeFile(arch: Architecture, name: string): string {
  const path = builtFile(`native/linux-${arch}/${name}`);
  if (existsSync(path)) return path;
  throw new Error(
    `${path} is missing: in a checkout, run npx tsx tools/build/addon.ts ${arch} && npx tsx tools/build/init.ts ${arch}`,
  );
}

/**
 * Throws if this Node is too old for the agent. Otherwise returns warnings about its end of life and missing licences.
 */
function checkRuntime(version: string, unlicensed: string[]): string[] {
  const major = Number.parseInt(version, 10);
  if (major < OLDEST_NODE)
    throw new Error(`the agent needs Node ${OLDEST_NODE} or later, not ${version}: pick one with --node`);
  const warnings = [];
  if (endOfLife(major).getTime() < Date.now()) {
    const day = endOfLife(major).toISOString().slice(0, 10);
    warnings.push(
      `Node ${version} reached its end of life on ${day} and gets no security fixes: pick a newer one with --node`,
    );
  }
  if (unlicensed.length > 0) {
    warnings.push(
      `no licence text was found for ${unlicensed.join(", ")}: add it to licenses/ before you distribute the bundle`,
    );
  }
  return warnings;
}

/** Writes a bundle as a folder or, if `out` ends in .tar.gz or .tgz, as an archive of that folder's contents. */
export async function writeBundle(bundle: Bundle, out: string): Promise<void> {
  const [fixed] = Object.keys(bundle.fixedFiles);
  if (fixed) {
    throw new Error(
      `this Node reads /${fixed} as it starts, so a folder of it would not stand alone: ` +
        "give --node a build from nodejs.org, or use --into",
    );
  }
  if (/\.(tar\.gz|tgz)$/.test(out)) return writeTarball(bundle.tree, out);
  await clearBundleFolder(out, bundle);
  await writeFolder(bundle.tree, out);
}

/**
 * Removes an earlier bundle, whose libraries may not suit the next one. Throws if the folder is not empty and not a
 * bundle.
 */
export async function clearBundleFolder(folder: string, next: Bundle): Promise<void> {
  const names = existsSync(folder) ? await readdir(folder) : [];
  if (names.length > 0 && !names.includes(MANIFEST)) {
    throw new Error(`${folder} holds files that are not a guestwire bundle: name a new or empty folder`);
  }
  const home = names.length > 0 && `${await realpath(folder)}/`;
  for (const entry of Object.values(next.tree)) {
    const source = entry.kind === "file" && !Buffer.isBuffer(entry.content) ? entry.content.source : "";
    if (home && source.startsWith(home)) {
      throw new Error(`${source} is in the bundle that would be replaced: give --node a Node outside ${folder}`);
    }
  }
  for (const name of BUNDLE_FOLDERS) await rm(join(folder, name), { recursive: true, force: true });
}
