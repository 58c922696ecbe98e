import { createInterface } from "node:readline";
import type { Duplex } from "node:stream";

/**
 * Learns why QEMU ended, such as `guest-shutdown` or `guest-reset`, since its exit code is 0 for both. The monitor
 * speaks QMP, with one JSON object a line, and sends events only after `qmp_capabilities`. Resolves when the monitor
 * closes.
 */
export function shutdownReason(monitor: Duplex): Promise<string | undefined> {
  let reason: string | undefined;
  createInterface(monitor)
    .on("error", () => {})
    .on("line", (line) => {
      if (line.includes('"SHUTDOWN"')) reason ??= /"reason": "([\w-]+)"/.exec(line)?.[1];
    });
  monitor.write('{"execute":"qmp_capabilities"}\n');
  return new Promise((resolve) => monitor.on("close", () => resolve(reason)));
}
