// On x64, Firecracker has no power management: a guest that powers off only halts, and the VMM keeps running. The VMM
// exits when its guest resets, and never boots it again. So on Firecracker, and nowhere else, a reboot is the way to
// end the machine.
import { readFileSync, readlinkSync, writeFileSync } from "node:fs";

/** The kernel gives the first pid namespace this fixed number. */
const FIRST_PID_NAMESPACE = "pid:[4026531836]";
/** The position of the vendor's name in the header of an ACPI table. */
const OEM_ID = { start: 10, end: 16 };

/**
 * Checks the vendor name that Firecracker puts in its ACPI tables, and returns false in case of any doubt. Other hints
 * also fit machines that would come back from a reboot: anyone can pass `reboot=k`, and Cloud Hypervisor's MP table
 * names the same vendor as Firecracker's.
 */
export function isFirecrackerOnX64(root = ""): boolean {
  try {
    // A container sees its host's ACPI tables, but a reboot inside it only restarts the container, so it does not
    // count.
    if (process.arch !== "x64" || readlinkSync(`${root}/proc/self/ns/pid`) !== FIRST_PID_NAMESPACE) return false;
    const table = readFileSync(`${root}/sys/firmware/acpi/tables/FACP`);
    return table.toString("latin1", OEM_ID.start, OEM_ID.end) === "FIRECK";
  } catch {
    return false;
  }
}

/**
 * Makes the kernel reboot through the keyboard controller, the only reset that Firecracker notices. It has the effect
 * of booting with `reboot=k`.
 */
export function resetByKeyboardController(): void {
  try {
    writeFileSync("/sys/kernel/reboot/type", "kbd");
  } catch {
    // Linux 5.10 has no such file, and needs `reboot=k` on its command line.
  }
}
