import { copyFile, mkdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { ARCHITECTURE_NAMES, debianKernel, diskBootInitramfs, parseArchitecture, writeVmlinux } from "@guestwire/image";
import { type Command, Option } from "commander";
import { note } from "../exit.ts";
import { addExamples } from "../help.ts";

interface KernelOptions {
  out: string;
  kernel?: string;
  arch?: string;
}

export function define(command: Command): void {
  command
    .requiredOption("--out <folder>", "where to write vmlinux and initramfs.cpio")
    .option("--kernel <file>", "take this ROOT/boot/vmlinuz-RELEASE and its modules (default: Debian's)")
    .addOption(
      new Option("--arch <arch>", "the guest's architecture (default: this machine's)").choices(ARCHITECTURE_NAMES),
    )
    .action(writeKernel);
  addExamples(command, [
    ["guestwire kernel --out kernel", "Debian's cloud kernel, for Firecracker or Cloud Hypervisor"],
    ["guestwire kernel --out kernel --kernel root/boot/vmlinuz-6.12.0", "with modules from root/lib/modules/6.12.0"],
  ]);
}

async function writeKernel(options: KernelOptions): Promise<void> {
  const arch = parseArchitecture(options.arch);
  const kernel = options.kernel === undefined ? await debianKernel(arch, note) : resolve(options.kernel);
  await mkdir(options.out, { recursive: true });
  await writeVmlinux(kernel, join(options.out, "vmlinux"), note);
  await copyFile(await diskBootInitramfs({ arch, kernel, progress: note }), join(options.out, "initramfs.cpio"));
  note(`wrote vmlinux and initramfs.cpio to ${options.out}`);
}
