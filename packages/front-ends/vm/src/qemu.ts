import { accessSync, constants, readFileSync } from "node:fs";
import { join } from "node:path";
import { type Command, provideProgram } from "@guestwire/image";
import { NETWORK_QEMU_ARGS } from "./network.ts";
import { MiB, type Settings } from "./options.ts";

export interface Hardware {
  kernel: string;
  initramfs: string;
  commandLine: string;
  disk?: string;
  /** The vhost-user socket of the vsock daemon, or the CID to claim from the host's kernel. */
  vsock: { socket: string } | { cid: number };
}

/** The descriptor on which QEMU gets its monitor's socket. */
export const MONITOR_FD = 3;

const SYSTEMS = {
  // ERMS and FSRM are off because they make the guest copy memory with an instruction that TCG emulates a byte at a
  // time. LA57 is off because a fifth level of page tables makes each miss of the emulated TLB slower.
  x64: {
    name: "qemu-system-x86_64",
    package: "qemu-system-x86",
    machine: "q35",
    emulatedCpu: "max,erms=off,fsrm=off,la57=off",
  },
  // The CPU is not "max" because emulating its pointer authentication slows the guest many times over.
  arm64: {
    name: "qemu-system-aarch64",
    package: "qemu-system-arm",
    machine: "virt,gic-version=max",
    emulatedCpu: "cortex-a72",
  },
};

export async function provideQemu({
  arch,
  onProgress,
}: Settings): Promise<{ command: Command; env: Record<string, string> }> {
  const { command, root } = await provideProgram({ ...SYSTEMS[arch], progress: onProgress });
  if (!root) return { command, env: {} };
  // A QEMU that was unpacked into the cache must be told where its firmware and modules are. The modules are in the
  // first folder of the library path that the command gives the dynamic loader.
  const firmware = ["qemu", "seabios"].flatMap((name) => ["-L", join(root, "usr/share", name)]);
  const libraries = command[2]?.split(":")[0] as string;
  return { command: [...command, ...firmware], env: { QEMU_MODULE_DIR: join(libraries, "qemu") } };
}

export function qemuArguments(settings: Settings, { kernel, initramfs, commandLine, disk, vsock }: Hardware): string[] {
  const { machine, emulatedCpu } = SYSTEMS[settings.arch];
  const accel = settings.accel ?? (settings.arch === process.arch && hostHasKvm() ? "kvm" : "tcg");
  const memory = `${Math.ceil(settings.memoryBytes / MiB)}M`;
  return [
    ["-M", `${machine},memory-backend=memory`, "-accel", accel, "-cpu", accel === "kvm" ? "host" : emulatedCpu],
    // The memory is a shared memfd because the vsock daemon must map it.
    ["-smp", `${settings.cpus}`, "-m", memory, "-object", `memory-backend-memfd,id=memory,size=${memory},share=on`],
    ["-nodefaults", "-no-user-config", "-nic", "none", "-display", "none", "-no-reboot", "-serial", "stdio"],
    ["-chardev", `socket,id=monitor,fd=${MONITOR_FD}`, "-mon", "chardev=monitor,mode=control"],
    ["-kernel", kernel, "-initrd", initramfs, "-append", commandLine],
    "socket" in vsock
      ? ["-chardev", `socket,id=vsock,path=${value(vsock.socket)}`, "-device", "vhost-user-vsock-pci,chardev=vsock"]
      : ["-device", `vhost-vsock-pci,guest-cid=${vsock.cid}`],
    disk ? ["-drive", drive(disk, settings.readOnly), "-device", "virtio-blk-pci,drive=root"] : [],
    settings.network === "user" ? NETWORK_QEMU_ARGS : [],
    settings.qemuArgs ?? [],
  ].flat();
}

/**
 * The format is always given. If QEMU probed it, a raw image could pose as qcow2 and name a host file as its backing
 * file.
 */
function drive(file: string, readOnly?: boolean): string {
  const format = file.endsWith(".qcow2") ? "qcow2" : "raw";
  return `if=none,id=root,file=${value(file)},format=${format},${readOnly ? "readonly=on" : "snapshot=on"}`;
}

/** Escapes a value in one of QEMU's comma-separated options. */
function value(text: string): string {
  return text.replaceAll(",", ",,");
}

/** Some VMs have a /dev/kvm with which every boot stalls, so on x64 the CPU must also report vmx or svm. */
function hostHasKvm(): boolean {
  try {
    accessSync("/dev/kvm", constants.R_OK | constants.W_OK);
  } catch {
    return false;
  }
  return process.arch !== "x64" || /^flags\s*:.*\b(vmx|svm)\b/m.test(readFileSync("/proc/cpuinfo", "utf8"));
}
