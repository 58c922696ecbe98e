import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { type ConnectOptions, VMError } from "@guestwire/client";
import * as check from "@guestwire/client/arguments";
import { ARCHITECTURE_NAMES, type Architecture, type Progress, reportOnStderr } from "@guestwire/image";

export interface VMOptions extends Pick<ConnectOptions, "token" | "reconnectMs" | "silenceMs" | "onConnection"> {
  /** A folder or a disk image (raw, or named .qcow2) with a bundle in it. It is never changed. Default: busybox. */
  rootfs?: string;
  /**
   * A `docker save` or OCI archive, an OCI layout, or a root file system as a folder or a tar archive. A disk is made from
   * it, with the agent added, and is cached. It is never changed.
   */
  image?: string;
  /** Which image, if `image` holds several: a name such as `app:1.0`, or an ID. */
  imageName?: string;
  /** Mounts `rootfs` or `image` read-only. */
  readOnly?: boolean;
  /** Default: Debian's. For ROOT/boot/vmlinuz-RELEASE, modules are taken from ROOT/lib/modules/RELEASE. */
  kernel?: string;
  /** Added to the kernel's command line. */
  kernelArgs?: readonly string[];
  /** More flags for the agent. They need guestwire-init as PID 1, as in the default guest. */
  agentArgs?: readonly string[];
  /** Added to QEMU's own arguments: another disk, a network card, a monitor. */
  qemuArgs?: readonly string[];
  /** Default 512 MiB. */
  memoryBytes?: number;
  /** Default 1. */
  cpus?: number;
  /** Default: the host's. Another is emulated, and its default guest or `image` needs `node`. */
  arch?: Architecture;
  /** The Node binary that runs the agent in the default guest or in `image`. Default: the one that is running. */
  node?: string;
  /** Default: KVM where the host has it, or else TCG, QEMU's emulator. */
  accel?: "kvm" | "tcg";
  /** `user` (the default) is vhost-device-vsock on a Unix socket. `kernel` is the host's /dev/vhost-vsock. */
  vsock?: "user" | "kernel";
  /** `user` gives the guest a network card, behind QEMU's own NAT. Default `none`. */
  network?: "none" | "user";
  /** From QEMU's start to the agent's first answer. Default 5 minutes. */
  bootTimeoutMs?: number;
  /** Gives up the boot. It has no effect afterwards. */
  signal?: AbortSignal;
  /** Told of downloads and other slow steps. Default: a line on stderr. */
  onProgress?: Progress;
  /** Gets all that the guest prints on its console. */
  onConsole?: (text: string) => void;
}

type Defaulted = "memoryBytes" | "cpus" | "arch" | "vsock" | "network" | "bootTimeoutMs" | "onProgress";
export type Settings = VMOptions & Required<Pick<VMOptions, Defaulted>>;

export const MiB = 1 << 20;
const MIN_MEMORY_BYTES = 128 * MiB;
const MAX_CPUS = 255;

const checkTypes = check.options<VMOptions>({
  token: check.text,
  reconnectMs: check.number,
  silenceMs: check.number,
  onConnection: check.callback,
  rootfs: check.text,
  image: check.text,
  imageName: check.text,
  readOnly: check.boolean,
  kernel: check.text,
  kernelArgs: check.listOf(check.text),
  agentArgs: check.listOf(check.text),
  qemuArgs: check.listOf(check.text),
  memoryBytes: check.number,
  cpus: check.number,
  arch: check.text,
  node: check.text,
  accel: check.text,
  vsock: check.text,
  network: check.text,
  bootTimeoutMs: check.number,
  signal: check.signal,
  onProgress: check.callback,
  onConsole: check.callback,
});

/** Fills in the defaults, and refuses what cannot work before anything is downloaded or started. */
export function resolveOptions(options: VMOptions): Settings {
  checkTypes(options, "options");
  if (options.image !== undefined && options.rootfs !== undefined)
    throw refusal("image", "and rootfs are both given: give one");
  const image = existing("image", options.image);
  const settings: Settings = {
    ...options,
    image,
    // `rootfs` is set for an image too, since in both cases the root file system is on a disk.
    rootfs: image ?? existing("rootfs", options.rootfs),
    kernel: existing("kernel", options.kernel),
    memoryBytes: options.memoryBytes ?? 512 * MiB,
    cpus: options.cpus ?? 1,
    arch: oneOf("arch", options.arch ?? process.arch, ARCHITECTURE_NAMES),
    accel: options.accel && oneOf("accel", options.accel, ["kvm", "tcg"] as const),
    vsock: oneOf("vsock", options.vsock ?? "user", ["user", "kernel"]),
    network: oneOf("network", options.network ?? "none", ["none", "user"]),
    bootTimeoutMs: options.bootTimeoutMs ?? 300_000,
    onProgress: options.onProgress ?? reportOnStderr,
  };
  const { rootfs, memoryBytes } = settings;
  if (!(Number.isFinite(memoryBytes) && memoryBytes >= MIN_MEMORY_BYTES)) {
    throw refusal("memory", `is ${memoryBytes} bytes: give ${MIN_MEMORY_BYTES / MiB} MiB or more`);
  }
  checkCount("cpus", settings.cpus, MAX_CPUS);
  checkCount("bootTimeoutMs", settings.bootTimeoutMs, 2 ** 31 - 1);
  if (options.readOnly && !rootfs)
    throw refusal("readOnly", "is about a rootfs or an image: give one, or leave it out");
  if (options.imageName !== undefined && !image)
    throw refusal("imageName", "is about an image: give one, or leave it out");
  if (options.node && options.rootfs) {
    throw refusal("node", "is for the default guest or an image: a rootfs has the Node of its bundle");
  }
  if (image && !statSync(image).isFile() && !statSync(image).isDirectory()) {
    throw refusal(
      "image",
      "is neither a file nor a folder: make a disk from a pipe with guestwire image, and boot that as a rootfs",
    );
  }
  if (process.platform !== "linux") {
    throw new VMError("UNSUPPORTED", "booting a guest needs a Linux host: reach one from here with a command: target");
  }
  return settings;
}

export function refusal(field: string, problem: string): VMError {
  return new VMError("INVALID_ARGUMENT", `${field} ${problem}`, { field });
}

function existing(field: string, path: string | undefined): string | undefined {
  if (path !== undefined && !existsSync(path)) throw refusal(field, `${JSON.stringify(path)} does not exist`);
  return path && resolve(path);
}

function oneOf<const T extends string>(field: string, value: string, choices: readonly T[]): T {
  if (choices.includes(value as T)) return value as T;
  throw refusal(field, `is ${JSON.stringify(value)}: use ${choices.join(" or ")}`);
}

function checkCount(field: string, value: number, most: number): void {
  if (Number.isInteger(value) && value >= 1 && value <= most) return;
  throw refusal(field, `is ${value}: use a whole number from 1 to ${most}`);
}
