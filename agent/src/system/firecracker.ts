// On x64 Firecracker has no power management: a guest that powers off only halts, and the process stays. It exits when
// its guest resets, and never starts it again. So there, and nowhere else, a reboot is the way to end the machine.
import { readFileSync, readlinkSync, writeFileSync } from "node:fs";

/** The kernel gives the first pid namespace this fixed number. */
const FIRST_PID_NAMESPACE = "pid:[4026531836]";
/** Where the header of an ACPI table names its maker. */
const OEM_ID = { start: 10, end: 16 };

/**
 * Goes by the name that Firecracker puts in its ACPI tables, and is false in any doubt. Other hints also fit machines that
 * come back from a reboot: anyone can pass `reboot=k`, and Cloud Hypervisor's MP table has the same maker as Firecracker's.
 */
export function isFirecrackerOnX64(root = ""): boolean {
  try {
    // A container sees its host's tables, but its reboot only restarts the container.
    if (process.arch !== "x64" || readlinkSync(`${root}/proc/self/ns/pid`) !== FIRST_PID_NAMESPACE) return false;
    const table = readFileSync(`${root}/sys/firmware/acpi/tables/FACP`);
    return table.toString("latin1", OEM_ID.start, OEM_ID.end) === "FIRECK";
  } catch {
    return false;
  }
}

/** Firecracker sees only this kind of reset. It is what `reboot=k` chooses, for a guest that was booted without. */
export function resetByKeyboardController(): void {
  try {
    writeFileSync("/sys/kernel/reboot/type", "kbd");
  } catch {
    // Linux 5.10 has no such file, and needs the argument.
  }
}
