import { ARCHITECTURE_NAMES } from "@guestwire/image";
import { createVM, type GuestEnding, type QemuVM, type VMOptions } from "@guestwire/vm";
import { type Command, Option } from "commander";
import { escapeControlsInLines } from "../escape-controls.ts";
import { note } from "../exit.ts";
import { addExamples } from "../help.ts";
import { printLine } from "../print.ts";
import { addRunOptions, prepareRun, type RunOptions } from "../run-command.ts";
import { type CaughtSignal, catchingSignals, signalExitCode } from "../signals.ts";
import { tokenOf } from "../target.ts";
import { collect, parseCount, parseDuration, parseSize } from "../values.ts";

interface GuestOptions
  extends Pick<VMOptions, "rootfs" | "readOnly" | "kernel" | "cpus" | "arch" | "node" | "accel" | "vsock" | "network"> {
  image?: string;
  imageName?: string;
  memory?: number;
  kernelArg?: string[];
  agentArg?: string[];
  qemuArg?: string[];
  bootTimeout?: number;
  tokenFile?: string;
  console?: boolean;
}

const CONSOLE_LINES = 40;
const ENDINGS: Record<GuestEnding, string> = {
  "powered-off": "the guest powered off",
  reset: "the guest's kernel panicked or rebooted",
  stopped: "the guest was stopped",
  crashed: "QEMU or its vsock daemon failed",
};

export function define(command: Command): void {
  const run = addRunOptions(command.command("run").description("boot a guest, run one program in it, and end it"));
  for (const option of run.options) option.hideHelp(option.long === "--detach" || option.long === "--detach-key");
  addGuestOptions(run).action(runInGuest);
  const start = command.command("start").description("boot a guest, print its target, and run until interrupted");
  addGuestOptions(start).action(startGuest);
  const runExamples: [string, string][] = [
    ["guestwire vm run -- uname -r", "in the default guest: Debian's kernel and busybox"],
    ["guestwire vm run -it -- sh", "a shell in a guest that ends with it"],
    ["guestwire vm run --image app.tar -- npm test", "in what docker save wrote, with its ENV, USER and WORKDIR"],
    ["guestwire vm run --rootfs ./rootfs --memory 2G -- cat /etc/os-release", "in your own image"],
  ];
  const startExample: [string, string] = [
    "guestwire vm start",
    "then, elsewhere: guestwire exec --target TARGET -- ls /",
  ];
  addExamples(run, runExamples);
  addExamples(start, [startExample]);
  addExamples(command, [...runExamples, startExample]);
}

function addGuestOptions(command: Command): Command {
  const options = [
    new Option("--rootfs <path>", "boot this folder or disk image, which is never changed (default: busybox)"),
    new Option("--image <source>", "boot this container image or folder, with the agent added (see guestwire image)"),
    new Option("--image-name <name>", "which image, if the source holds several"),
    new Option("--read-only", "mount the rootfs or the image read-only"),
    new Option("--kernel <file>", "boot this kernel (default: Debian's)"),
    new Option("--memory <size>", "the guest's memory (default: 512M)").argParser(parseSize),
    new Option("--cpus <count>", "the guest's CPUs (default: 1)").argParser(parseCount),
    new Option("--arch <arch>", "the guest's architecture (default: this machine's)").choices(ARCHITECTURE_NAMES),
    new Option("--node <path>", "the Node binary for the agent of the default guest or of --image"),
    new Option("--kernel-arg <word>", "add to the kernel's command line (repeatable)").argParser(collect),
    new Option("--agent-arg <word>", "add to the agent's flags (repeatable)").argParser(collect),
    new Option("--qemu-arg <word>", "add to QEMU's arguments (repeatable)").argParser(collect),
    new Option("--accel <accel>", "how the CPU runs (default: kvm where there is one)").choices(["kvm", "tcg"]),
    new Option("--vsock <device>", "kernel uses the host's /dev/vhost-vsock (default: user)").choices([
      "user",
      "kernel",
    ]),
    new Option("--network <kind>", "user gives the guest a network, behind NAT (default: none)").choices([
      "none",
      "user",
    ]),
    new Option("--boot-timeout <duration>", "how long the boot may take (default: 5m)").argParser(parseDuration),
    new Option("--token-file <file>", "the token that the image's agent asks for (default: GUESTWIRE_TOKEN)"),
    new Option("--console", "show the guest's console on stderr"),
  ];
  for (const option of options) {
    // The guest's option replaces exec's of the same name: --memory and --cpus size the guest here, and not the
    // program.
    const ofExec = command.options.find(({ long }) => long === option.long);
    if (ofExec) Object.assign(ofExec, option);
    else command.addOption(option);
  }
  return command;
}

/**
 * Boots a guest, or resolves with undefined if a signal interrupts the boot. The signal is caught so that QEMU has
 * ended and its folder is gone before this process exits.
 */
async function bootUnlessInterrupted(options: GuestOptions): Promise<QemuVM | undefined> {
  const interruption = new AbortController();
  const onSignal = (signal: CaughtSignal): void => {
    process.exitCode = signalExitCode(signal);
    interruption.abort();
  };
  return catchingSignals(onSignal, async () => {
    try {
      const vm = await boot(options, interruption.signal);
      if (!interruption.signal.aborted) return vm;
      await vm.dispose();
    } catch (error) {
      if (!interruption.signal.aborted) throw error;
    }
  });
}

async function boot(options: GuestOptions, signal: AbortSignal): Promise<QemuVM> {
  const { rootfs, readOnly, kernel, cpus, arch, node, accel, vsock, network } = options;
  const showConsole = (text: string): void =>
    void process.stderr.write(escapeControlsInLines(text.replaceAll("\r", "")));
  if (process.stderr.isTTY) note("booting the guest");
  return createVM({
    ...{ rootfs, readOnly, kernel, cpus, arch, node, accel, vsock, network, signal },
    image: options.image,
    imageName: options.imageName,
    memoryBytes: options.memory,
    kernelArgs: options.kernelArg,
    agentArgs: options.agentArg,
    qemuArgs: options.qemuArg,
    token: await tokenOf(options),
    bootTimeoutMs: options.bootTimeout,
    onProgress: note,
    onConsole: options.console ? showConsole : undefined,
  });
}

async function runInGuest(argv: string[], options: GuestOptions & RunOptions): Promise<void> {
  if (options.detach)
    throw new Error("the guest ends with vm run, so nothing can be detached: use vm start, then exec");
  const run = await prepareRun(argv, {
    ...options,
    memory: undefined,
    cpus: undefined,
    detachKey: "none",
    guestEndsToo: true,
  });
  const vm = await bootUnlessInterrupted(options);
  if (!vm) return;
  try {
    process.exitCode = await run(vm);
  } catch (error) {
    await vm.dispose().catch(() => {});
    const ending = await vm.ended;
    throw ending === "stopped" ? error : lost(vm, ending);
  }
  await vm.dispose();
}

async function startGuest(options: GuestOptions): Promise<void> {
  const vm = await bootUnlessInterrupted(options);
  if (!vm) return;
  const stop = (): void => void vm.dispose().catch(() => {});
  const ending = await catchingSignals(stop, async () => {
    await printLine(vm.target);
    if (process.stderr.isTTY) note(`Ctrl-C ends the guest. Elsewhere, try: guestwire shell --target ${vm.target}`);
    return vm.ended;
  });
  if (ending === "reset" || ending === "crashed") throw lost(vm, ending);
  if (ending === "powered-off") note(ENDINGS[ending]);
}

function lost(vm: QemuVM, ending: GuestEnding): Error {
  return new Error(`${ENDINGS[ending]}. The end of its console:\n${vm.consoleTail(CONSOLE_LINES)}`);
}
