import { existsSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { basename, dirname, extname, join } from "node:path";
import { ARCHITECTURES, type Architecture } from "./architecture.ts";
import { unpackPackages } from "./debian-archive.ts";
import { below, type FileTree, text } from "./file-tree.ts";
import { runOnHost } from "./host-command.ts";
import type { Progress } from "./progress.ts";

export interface KernelModules {
  /** The modules' files, uncompressed and with a modules.dep, at paths below lib/modules. */
  tree: FileTree;
  /** Their paths in `tree`, each after those that it depends on. */
  order: string[];
}

/** With vmgenid the kernel notices that it was restored from a snapshot. */
export const AGENT_MODULES = ["virtio_pci", "virtio_mmio", "vmw_vsock_virtio_transport", "vsock_loopback", "vmgenid"];
export const NETWORK_MODULES = ["virtio_net"];
/** ext4 asks the crypto API for crc32c by name, so its own list of dependencies omits it. */
export const DISK_MODULES = ["virtio_blk", "crc32c_generic", "ext4", "squashfs", "erofs"];
const DECOMPRESSORS: Record<string, string> = { ".xz": "xz", ".zst": "zstd", ".gz": "gzip" };
const KERNEL_BESIDE_MODULES = /\/modules\/[^/]+\/vmlinuz$/;

/** The path of the cloud kernel of a Debian release, unpacked with its modules. */
export async function debianKernel(arch: Architecture, progress?: Progress, suite?: string): Promise<string> {
  const name = `linux-image-cloud-${ARCHITECTURES[arch].debian}`;
  const root = await unpackPackages([name], {
    arch,
    suite,
    dependencies: /^linux-(image|binary|modules)-\d/,
    progress,
  });
  const file = (await readdir(root, { recursive: true })).find(
    (path) => path.startsWith("boot/vmlinuz-") || KERNEL_BESIDE_MODULES.test(path),
  );
  if (!file) throw new Error(`${root} holds no kernel: remove it and try again`);
  return join(root, file);
}

/** The named modules of a kernel, and those that they need. A module that is not there is taken to be built in. */
export async function kernelModules(kernel: string, names: string[]): Promise<KernelModules> {
  const home = moduleFolder(kernel);
  if (!home) return { tree: {}, order: [] };
  const release = basename(dirname(home));
  const files = new Map<string, string>();
  for (const file of await readdir(home, { recursive: true })) {
    if (/\.ko(\.\w+)?$/.test(file)) files.set(moduleName(file), join(home, file));
  }

  const tree: FileTree = {};
  // A kernel package has no modules.dep until depmod has run, but each module names its own dependencies.
  /** For each module, the files of all that it depends on, in load order, and then its own. */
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

/** A kernel is either ROOT/boot/vmlinuz-RELEASE, or lies beside its modules as ROOT/lib/modules/RELEASE/vmlinuz. */
function moduleFolder(kernel: string): string | undefined {
  const release = basename(kernel).replace(/^[^-]*-/, "");
  const folders = ["lib", "usr/lib"].map((lib) => join(kernel, "../..", lib, "modules", release, "kernel"));
  if (KERNEL_BESIDE_MODULES.test(kernel)) folders.unshift(join(kernel, "../kernel"));
  return folders.find(existsSync);
}

function moduleName(file: string): string {
  return basename(file)
    .replace(/\.ko(\.\w+)?$/, "")
    .replaceAll("-", "_");
}
