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
  // Told that string moves are fast, the guest copies memory with an instruction that is emulated a byte at a time.
  // A fifth level of page tables lengthens each miss of the emulated TLB.
  x64: {
    name: "qemu-system-x86_64",
    package: "qemu-system-x86",
    machine: "q35",
    emulatedCpu: "max,erms=off,fsrm=off,la57=off",
  },
  // With "max", emulating pointer authentication slows the guest many times over.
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
  // An unpacked QEMU is told where its firmware and its modules are. The latter are beside the loader's libraries.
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
    // The vsock daemon maps the guest's memory.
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

/** The format is never left to QEMU's guess: a raw image could pose as a qcow2 one that names a file of the host. */
function drive(file: string, readOnly?: boolean): string {
  const format = file.endsWith(".qcow2") ? "qcow2" : "raw";
  return `if=none,id=root,file=${value(file)},format=${format},${readOnly ? "readonly=on" : "snapshot=on"}`;
}

function value(text: string): string {
  return text.replaceAll(",", ",,");
}

/** Some VMs have a /dev/kvm that stalls every boot, so on x64 the CPU must show the feature too. */
function hostHasKvm(): boolean {
  try {
    accessSync("/dev/kvm", constants.R_OK | constants.W_OK);
  } catch {
    return false;
  }
  return process.arch !== "x64" || /^flags\s*:.*\b(vmx|svm)\b/m.test(readFileSync("/proc/cpuinfo", "utf8"));
}
