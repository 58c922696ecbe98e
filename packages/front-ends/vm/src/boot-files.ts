import { stat } from "node:fs/promises";
import { join } from "node:path";
import {
  cachedDisk,
  debianKernel,
  defaultGuestInitramfs,
  diskBootInitramfs,
  planBundle,
  writeDiskImage,
} from "@guestwire/image";
import { MiB, refusal, type Settings } from "./options.ts";
import type { Hardware } from "./qemu.ts";

const KERNEL_BYTES = 56 * MiB;

/** Fetches or builds the kernel, the initramfs and the disk. Files that are only for this boot are put in `folder`. */
export async function prepareBootFiles(
  settings: Settings,
  folder: string,
): Promise<Pick<Hardware, "kernel" | "initramfs" | "disk">> {
  const { arch, rootfs, node, onProgress: progress } = settings;
  // The image comes first, so that a broken one is refused before a kernel is fetched for it.
  const imageDisk = settings.image && (await diskFromImage(settings.image, settings));
  const kernel = settings.kernel ?? (await debianKernel(arch, progress));
  if (!rootfs) {
    const initramfs = await defaultGuestInitramfs({ arch, kernel, node, progress });
    checkRoom(settings.memoryBytes, (await stat(initramfs)).size);
    return { kernel, initramfs };
  }
  const initramfs = await diskBootInitramfs({ arch, kernel, progress });
  if (imageDisk) return { kernel, initramfs, disk: imageDisk };
  if (!(await stat(rootfs)).isDirectory()) return { kernel, initramfs, disk: rootfs };
  const disk = join(folder, "root.ext4");
  progress(`copying ${rootfs} into a disk image`);
  await writeDiskImage(rootfs, disk, progress);
  return { kernel, initramfs, disk };
}

async function diskFromImage(source: string, settings: Settings): Promise<string> {
  const { arch, node, imageName: name, signal, onProgress: progress } = settings;
  return cachedDisk({ source, name, bundle: await planBundle({ arch, node, progress }), signal, progress });
}

/**
 * The kernel unpacks the initramfs into a file system that may take half of the remaining memory, and drops what does
 * not fit. With the archive itself, that needs three times the archive's size.
 */
function checkRoom(memoryBytes: number, archiveBytes: number): void {
  const least = Math.ceil((3 * archiveBytes + KERNEL_BYTES) / MiB);
  if (memoryBytes >= least * MiB) return;
  const remedy = `give it ${least} MiB or more, or boot a rootfs`;
  throw refusal("memory", `is ${Math.ceil(memoryBytes / MiB)} MiB, and the default guest lives in memory: ${remedy}`);
}
