import { expect } from "vitest";
import { createVM, type QemuVM } from "../src/index.ts";
import { bundleInto, TOKEN, withRoot, writeBusybox, writeSettings } from "./images.ts";

/** The things that some conformance cases need and this image does not have. */
export const BUSYBOX_LACKS = ["bash", "perl", "terminfo for xterm-256color"];

/** Boots a read-only image that holds only BusyBox and the bundle. */
export function bootBusyboxImage(kernel?: string): Promise<QemuVM> {
  return withRoot(async (rootfs) => {
    await writeBusybox(rootfs);
    expect(await bundleInto(rootfs)).toContain("guestwire-init as PID 1");
    await writeSettings(rootfs);
    return createVM({ rootfs, kernel, token: TOKEN, readOnly: true, memoryBytes: 1 << 30 });
  });
}
