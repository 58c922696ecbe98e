// Boots a "VM host": an emulated guest that can run KVM guests of its own, because QEMU emulates AMD's virtualization
// extensions. KVM and vsock are used only inside it, never on the machine that runs the tests.
import { existsSync } from "node:fs";
import { mkdir, readdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { busyboxRoot, debianKernel, runOnHost, unpackPackages, writeFolder } from "@guestwire/image";
import { createVM, type QemuVM } from "../../src/index.ts";
import { sh } from "../guest.ts";
import { bundleInto, withRoot } from "../images.ts";

/** The reason why no VM host can be booted on this machine, or undefined if one can. */
export const NO_VM_HOST = process.arch === "x64" ? undefined : "the nested tests need an x64 machine";

const PACKAGES = ["qemu-system-x86", "python3", "curl", "dash", "coreutils", "xz-utils", "libstdc++6"];
/** In load order: each module comes after its dependencies. */
const MODULES = ["irqbypass", "kvm", "kvm-amd", "vhost_iotlb", "vhost", "vhost_vsock"];
/** A script that runs the bundle's Node with the bundle's own loader and libraries. */
const NODE = `#!/bin/sh
exec /opt/guestwire/libexec/guestwire-agent --library-path /opt/guestwire/lib /opt/guestwire/libexec/node "$@"
`;

/** `files` maps paths in the VM host to the files and folders of this machine that are copied there. */
export async function bootVmHost(files: Record<string, string>): Promise<QemuVM> {
  const host = await withRoot(async (rootfs) => {
    await writeSystem(rootfs);
    for (const [path, source] of Object.entries({ ...(await modules()), ...files })) {
      await mkdir(dirname(join(rootfs, path)), { recursive: true });
      await runOnHost(["cp", "-aH", "--reflink=auto", source, join(rootfs, path)]);
    }
    await bundleInto(rootfs);
    return createVM({ rootfs, accel: "tcg", memoryBytes: 3 * 2 ** 30 });
  });
  try {
    await sh(host, `for name in ${MODULES.join(" ")}; do insmod /modules/$name.ko || exit; done`);
    await sh(host, "ls /dev/kvm /dev/vhost-vsock && mkdir -p /vms && mount -t tmpfs -o size=80% tmpfs /vms");
    return host;
  } catch (error) {
    await host.dispose();
    throw error;
  }
}

/** Writes the VM host's root folder from Debian's packages, and adds BusyBox for the programs that they lack. */
async function writeSystem(root: string): Promise<void> {
  await runOnHost(["cp", "-a", "--reflink=auto", await unpackPackages(PACKAGES, { dependencies: true }), root]);
  const isMissing = (path: string): boolean => !existsSync(join(root, path)) && !existsSync(join(root, "usr", path));
  await writeFolder(
    Object.fromEntries(Object.entries(await busyboxRoot("x64")).filter(([path]) => isMissing(path))),
    root,
  );
  // QEMU keeps a guest's writes to its disk here.
  await mkdir(join(root, "var/tmp"), { recursive: true });
  await writeFile(join(root, "usr/bin/node"), NODE, { mode: 0o755 });
}

async function modules(): Promise<Record<string, string>> {
  const root = join(await debianKernel("x64"), "../..");
  const files = await readdir(root, { recursive: true });
  const find = (name: string): string => files.find((file) => file.endsWith(`/${name}.ko`)) ?? `${name}.ko`;
  return Object.fromEntries(MODULES.map((name) => [`/modules/${name}.ko`, join(root, find(name))]));
}
