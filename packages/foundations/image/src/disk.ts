import { SPARE_BYTES } from "./container/ext4.ts";
import { runOnHost } from "./host-command.ts";
import type { Progress } from "./progress.ts";
import { provideProgram } from "./provide.ts";

/**
 * Copies a folder as it is into a sparse ext4 disk image with 4 GiB to spare. It needs no root and mounts nothing.
 *
 * mke2fs reads the folder itself here. Unlike the tar stream of container/ext4.ts, that skips the holes of sparse files
 * and works with an mke2fs older than 1.47.1, but it cannot add files or merge layers.
 */
export async function writeDiskImage(folder: string, file: string, progress?: Progress): Promise<void> {
  const { command } = await provideProgram({ name: "mke2fs", package: "e2fsprogs", progress });
  const usedKib = Number.parseInt((await runOnHost(["du", "-sk", "--", `${folder}/`])).toString(), 10);
  const size = `${Math.ceil(usedKib * 1.25) + SPARE_BYTES / 1024}k`;
  await runOnHost([...command, "-q", "-t", "ext4", "-b", "4096", "-E", "lazy_journal_init", "-d", folder, file, size]);
}
