import { NETWORK_KERNEL_ARGS } from "./network.ts";
import { refusal, type Settings } from "./options.ts";

/** The kernel silently truncates a longer command line, and panics if init has more arguments. */
const MAX_BYTES = 2047;
const MAX_AGENT_ARGS = 28;
const CONSOLES = { x64: "ttyS0", arm64: "ttyAMA0" };

export function kernelCommandLine(settings: Settings): string {
  const { arch, rootfs, readOnly, network, kernelArgs = [], agentArgs = [] } = settings;
  if (agentArgs.length > MAX_AGENT_ARGS) {
    throw refusal(
      "agentArgs",
      `has ${agentArgs.length} words, of ${MAX_AGENT_ARGS} at most: write them as --flag=value`,
    );
  }
  if (agentArgs[0]?.startsWith("-") === false) throw refusal("agentArgs", `starts with ${agentArgs[0]}, not a flag`);
  // With panic=-1 and QEMU's -no-reboot, a panic ends QEMU. The kernel's timer check is off because it can fail on a
  // busy host.
  const words = [`console=${CONSOLES[arch]}`, "quiet", "panic=-1", "no_timer_check"];
  // Under systemd, the agent's ready line reaches the console only through the journal.
  if (rootfs) words.push("root=/dev/vda", readOnly ? "ro" : "rw", "systemd.journald.forward_to_console=1");
  if (network === "user") words.push(...NETWORK_KERNEL_ARGS);
  words.push(...kernelArgs.map((word) => quote("kernelArgs", word)));
  if (agentArgs.length > 0) words.push("--", ...agentArgs.map((word) => quote("agentArgs", word)));
  const line = words.join(" ");
  const bytes = Buffer.byteLength(line);
  if (bytes > MAX_BYTES) {
    throw refusal(
      "kernelArgs",
      `and agentArgs make a command line of ${bytes} bytes, and the kernel takes ${MAX_BYTES}`,
    );
  }
  return line;
}

/**
 * The kernel understands double quotes but no escapes. It also splits at the byte 0xa0, so non-ASCII words are quoted.
 */
function quote(field: string, word: string): string {
  if (word === "" || word === "--" || /["\p{Cc}]/u.test(word)) {
    throw refusal(field, `holds ${JSON.stringify(word)}, which a kernel's command line cannot carry`);
  }
  return /[^!-~]/.test(word) ? `"${word}"` : word;
}
