import { runOnHost } from "./host-command.ts";
import type { Progress } from "./progress.ts";
import { provideProgram } from "./provide.ts";

const SPARE_KIB = 4 << 20;

/** Copies a folder into a sparse ext4 disk image that has 4 GiB to spare. It needs no root and mounts nothing. */
export async function writeDiskImage(folder: string, file: string, progress?: Progress): Promise<void> {
  const { command } = await provideProgram({ name: "mke2fs", package: "e2fsprogs", progress });
  const usedKib = Number.parseInt((await runOnHost(["du", "-sk", "--", `${folder}/`])).toString(), 10);
  const size = `${Math.ceil(usedKib * 1.25) + SPARE_KIB}k`;
  await runOnHost([...command, "-q", "-t", "ext4", "-b", "4096", "-E", "lazy_journal_init", "-d", folder, file, size]);
}
