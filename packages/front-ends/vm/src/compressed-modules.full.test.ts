// The default kernel has no MODULE_DECOMPRESS. Here its initramfs has no vsock, so the image's own modules must load.
import { copyFile, mkdir, readFile, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { busyboxProgram, debianKernel, parseArchitecture, provideProgram, runOnHost } from "@guestwire/image";
import { expect, test } from "vitest";
import { sh } from "../test/guest.ts";
import { bundleInto, withRoot, writeBusybox, writeDebian } from "../test/images.ts";
import { kernelWithout } from "../test/kernels.ts";
import { createVM, type QemuVM } from "./index.ts";

const MODULES = ["vsock", "vmw_vsock_virtio_transport_common", "vmw_vsock_virtio_transport"];
const PACKAGES = { gzip: "gzip", xz: "xz-utils", zstd: "zstd" };
type Packer = keyof typeof PACKAGES;

/** Puts the vsock modules in an image, each packed by the program at the same place in `packers`. Returns the release. */
async function writeModules(root: string, packers: Packer[]): Promise<string> {
  const kernel = await debianKernel(parseArchitecture());
  const release = basename(kernel).replace("vmlinuz-", "");
  expect(await readFile(join(kernel, `../config-${release}`), "utf8")).not.toContain("MODULE_DECOMPRESS=y");
  const home = `lib/modules/${release}/kernel/net/vmw_vsock`;
  await mkdir(join(root, home), { recursive: true });
  for (const [index, name] of packers.entries()) {
    const file = join(home, `${MODULES[index]}.ko`);
    await copyFile(join(kernel, "../..", file), join(root, file));
    await runOnHost([...(await provideProgram({ name, package: PACKAGES[name] })).command, join(root, file)]);
    await rm(join(root, file), { force: true });
  }
  return release;
}

async function boot(rootfs: string): Promise<QemuVM> {
  await bundleInto(rootfs, "--init", "guestwire");
  const kernelArgs = ["init=/opt/guestwire/bin/guestwire-init"];
  return createVM({ rootfs, kernelArgs, kernel: await kernelWithout("*vsock*") });
}

/** BusyBox's depmod reads gzip and xz. */
async function writeBusyboxWithModules(root: string): Promise<void> {
  await writeBusybox(root);
  const release = await writeModules(root, ["gzip", "xz", "gzip"]);
  await runOnHost([await busyboxProgram(parseArchitecture()), "depmod", "-b", root, release]);
  await rm(join(root, "bin/modprobe"));
}

test("modules in gzip and xz are loaded through the image's decompressors", () =>
  withRoot(async (rootfs) => {
    await writeBusyboxWithModules(rootfs);
    await using vm = await boot(rootfs);
    expect(await sh(vm, "cat /proc/modules")).toMatch(/^vmw_vsock_virtio_transport /m);
  }));

test("modules in zstd and xz are loaded through the image's modprobe, where it has no decompressor", () =>
  withRoot(async (rootfs) => {
    await writeDebian(rootfs);
    await runOnHost(["chroot", rootfs, "/usr/sbin/depmod", await writeModules(rootfs, ["zstd", "xz", "zstd"])]);
    await using vm = await boot(rootfs);
    expect(await sh(vm, "command -v zstd xz; cat /proc/modules")).toMatch(/^vmw_vsock_virtio_transport /);
  }));

test("an image with neither is told what to add", () =>
  withRoot(async (rootfs) => {
    await writeBusyboxWithModules(rootfs);
    await rm(join(rootfs, "bin/gzip"));
    await expect(boot(rootfs)).rejects.toThrow(/cannot load \S+\/vsock.ko.gz: .*Add gzip or modprobe to the image/);
  }));
