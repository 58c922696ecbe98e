import { existsSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { basename, extname, join } from "node:path";
import { ARCHITECTURES, type Architecture } from "./architecture.ts";
import { unpackPackages } from "./debian-archive.ts";
import { below, type FileTree, text } from "./file-tree.ts";
import { runOnHost } from "./host-command.ts";
import type { Progress } from "./progress.ts";

export interface KernelModules {
  /** Below lib/modules, uncompressed, with a modules.dep. */
  tree: FileTree;
  /** Their paths in `tree`, each after those that it depends on. */
  order: string[];
}

export const VSOCK_MODULES = ["virtio_pci", "vmw_vsock_virtio_transport", "vsock_loopback"];
/** ext4 asks the crypto API for crc32c by name, so its own list of dependencies omits it. */
export const DISK_MODULES = ["virtio_blk", "crc32c_generic", "ext4", "squashfs", "erofs"];
const DECOMPRESSORS: Record<string, string> = { ".xz": "xz", ".zst": "zstd", ".gz": "gzip" };

/** The path of Debian's cloud kernel, unpacked with its modules. */
export async function debianKernel(arch: Architecture, progress?: Progress): Promise<string> {
  const name = `linux-image-cloud-${ARCHITECTURES[arch].debian}`;
  const boot = join(await unpackPackages([name], { arch, dependencies: /^linux-image-/, progress }), "boot");
  const file = (await readdir(boot)).find((other) => other.startsWith("vmlinuz-"));
  if (!file) throw new Error(`${boot} holds no kernel: remove it and try again`);
  return join(boot, file);
}

/**
 * The named modules of ROOT/boot/vmlinuz-RELEASE and those that they need, from ROOT/lib/modules/RELEASE. A module that
 * is not there is taken to be built in.
 */
export async function kernelModules(kernel: string, names: string[]): Promise<KernelModules> {
  const release = basename(kernel).replace(/^[^-]*-/, "");
  const home = ["lib", "usr/lib"]
    .map((lib) => join(kernel, "../..", lib, "modules", release, "kernel"))
    .find(existsSync);
  if (!home) return { tree: {}, order: [] };
  const files = new Map<string, string>();
  for (const file of await readdir(home, { recursive: true })) {
    if (/\.ko(\.\w+)?$/.test(file)) files.set(moduleName(file), join(home, file));
  }

  const tree: FileTree = {};
  // A kernel package has no modules.dep until depmod has run, but each module names its own dependencies.
  const closures = new Map<string, string[]>();
  const closureOf = async (name: string): Promise<string[]> => {
    const file = files.get(name);
    if (!file || closures.has(name)) return closures.get(name) ?? [];
    const decompressor = DECOMPRESSORS[extname(file)];
    const content = await (decompressor ? runOnHost([decompressor, "-dc", file]) : readFile(file));
    const dependencies = /\0depends=([\w,-]*)\0/.exec(content.toString("latin1"))?.[1]?.split(",") ?? [];
    const needed: string[] = [];
    for (const other of dependencies) needed.push(...(await closureOf(moduleName(other))));
    tree[`${name}.ko`] = { kind: "file", mode: 0o644, content };
    closures.set(name, [...new Set(needed), `${name}.ko`]);
    return closureOf(name);
  };
  for (const name of names) await closureOf(name);

  const order = Object.keys(tree).map((file) => `lib/modules/${release}/${file}`);
  const lines = [...closures.values()].map((closure) => `${closure.toReversed().join(" ").replace(".ko", ".ko:")}\n`);
  return { tree: below(`lib/modules/${release}`, { ...tree, "modules.dep": text(lines.join("")) }), order };
}

function moduleName(file: string): string {
  return basename(file)
    .replace(/\.ko(\.\w+)?$/, "")
    .replaceAll("-", "_");
}
