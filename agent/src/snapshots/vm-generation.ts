// Reads the kernel's reports of restores. A hypervisor with a VMGenID device changes the device's value when it
// restores or clones a guest. Linux 5.18 and later then reseed their random generator, and say so in the kernel log.
// The value itself is not exposed, and a uevent for it exists only since 6.8, so this reads the log.
import { constants, existsSync, openSync, readdirSync, readSync } from "node:fs";
import { Descriptor } from "@guestwire/linux";
import { errnoOf } from "../fault.ts";

/** The driver moved from the first bus to the second in Linux 6.10. */
const DRIVERS = ["/sys/bus/acpi/drivers/vmgenid", "/sys/bus/platform/drivers/vmgenid"];
/**
 * A record is "priority,sequence number,...;text". A program cannot forge this one, because its records cannot have a
 * priority below 8.
 */
const RESTORE_RECORD = /^[0-7],(\d+),[^;]*;random: crng reseeded due to virtual machine fork\n/;
const MAX_RECORD_BYTES = 8192;

/** Whether the kernel has a VMGenID device. In a driver's folder, only a device has a link back to the driver. */
export function hasVmGenerationDevice(): boolean {
  return DRIVERS.filter(existsSync).some((folder) =>
    readdirSync(folder).some((entry) => existsSync(`${folder}/${entry}/driver`)),
  );
}

/** Follows the kernel's log, starting at its oldest record. */
export class RestoreReports {
  /** The sequence number of the latest report that has been read, or -1. */
  #latest = -1;
  readonly #log: Descriptor;
  readonly #record = Buffer.allocUnsafeSlow(MAX_RECORD_BYTES);

  /**
   * Throws if the log may not be read. `onNews` is called when the log has grown, and must call `latest` to drain it.
   */
  constructor(onNews: () => void) {
    this.#log = new Descriptor(openSync("/dev/kmsg", constants.O_RDONLY | constants.O_NONBLOCK));
    this.#log.whenReadable(onNews);
  }

  /** Reads any new records, and returns a number that increases with each restore. */
  latest(): number {
    for (let record = this.#next(); record !== undefined; record = this.#next()) {
      const [, sequence] = RESTORE_RECORD.exec(record) ?? [];
      if (sequence) this.#latest = Number(sequence);
    }
    return this.#latest;
  }

  #next(): string | undefined {
    try {
      const bytes = readSync(this.#log.fd, this.#record);
      return bytes === 0 ? undefined : this.#record.toString("latin1", 0, bytes);
    } catch (error) {
      // EPIPE means that log records were overwritten before they were read. The next read returns the oldest record
      // that is left.
      if (errnoOf(error) === "EPIPE") return "";
      if (errnoOf(error) !== "EAGAIN") this.#log.close();
      return undefined;
    }
  }
}
