import { expect } from "vitest";
import { createVM, type QemuVM } from "../src/index.ts";
import { bundleInto, TOKEN, withRoot, writeBusybox, writeSettings } from "./images.ts";

/** The conformance cases that need bash or Perl. */
export const BUSYBOX_LACKS = ["children/filter-by-process-substitution", "tunnel/address", "sessions/functions"];

/** Boots a read-only image that holds only BusyBox and the bundle. */
export function bootBusyboxImage(kernel?: string): Promise<QemuVM> {
  return withRoot(async (rootfs) => {
    await writeBusybox(rootfs);
    expect(await bundleInto(rootfs)).toContain("guestwire-init as PID 1");
    await writeSettings(rootfs);
    return createVM({ rootfs, kernel, token: TOKEN, readOnly: true, memoryBytes: 1 << 30 });
  });
}
