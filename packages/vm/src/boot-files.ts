import { stat } from "node:fs/promises";
import { join } from "node:path";
import { debianKernel, defaultGuestInitramfs, diskBootInitramfs, writeDiskImage } from "@guestwire/image";
import type { Settings } from "./options.ts";
import type { Hardware } from "./qemu.ts";

/** Fetches or builds what the guest boots from. What is for this boot alone goes in `folder`. */
export async function prepareBootFiles(
  settings: Settings,
  folder: string,
): Promise<Pick<Hardware, "kernel" | "initramfs" | "disk">> {
  const { arch, rootfs, node, onProgress: progress } = settings;
  const kernel = settings.kernel ?? (await debianKernel(arch, progress));
  if (!rootfs) return { kernel, initramfs: await defaultGuestInitramfs({ arch, kernel, node, progress }) };
  const initramfs = await diskBootInitramfs({ arch, kernel, progress });
  if (!(await stat(rootfs)).isDirectory()) return { kernel, initramfs, disk: rootfs };
  const disk = join(folder, "root.ext4");
  progress(`copying ${rootfs} into a disk image`);
  await writeDiskImage(rootfs, disk, progress);
  return { kernel, initramfs, disk };
}
