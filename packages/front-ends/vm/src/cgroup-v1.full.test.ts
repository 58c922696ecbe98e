import { appendFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { countProcesses, expectPowerOff, expectRestart, PATIENTLY, sh } from "../test/guest.ts";
import { bundleInto, withRoot, writeBusyboxWithInit, writeDebian, writeOpenRc } from "../test/images.ts";
import { createVM } from "./index.ts";

const HYBRID = "systemd.unified_cgroup_hierarchy=0";
const MOUNT_V1 = [
  "mount -t proc proc /proc",
  "mount -t sysfs sysfs /sys",
  "mount -t tmpfs tmpfs /sys/fs/cgroup",
  "mkdir /sys/fs/cgroup/memory",
  "mount -t cgroup -o memory cgroup /sys/fs/cgroup/memory",
].map((command) => `\n::sysinit:/bin/${command}`);

/** The same image, with cgroup v1 mounted before any service starts. */
const withV1 = (write: (root: string) => Promise<void>) => async (root: string) => {
  await write(root);
  await appendFile(join(root, "etc/inittab"), MOUNT_V1.join(""));
};

test.for([
  ["systemd with both versions", writeDebian, [HYBRID]],
  ["systemd with cgroup v1", writeDebian, [HYBRID, "systemd.legacy_systemd_cgroup_controller=1"]],
  ["OpenRC with cgroup v1", withV1(writeOpenRc), []],
  ["busybox's init with cgroup v1", withV1(writeBusyboxWithInit), []],
] as const)("under %s the agent runs, without cgroups", async ([, write, kernelArgs]) => {
  await using vm = await withRoot(async (rootfs) => {
    await write(rootfs);
    await bundleInto(rootfs);
    await writeFile(join(rootfs, "etc/hostname"), "");
    await writeFile(join(rootfs, "etc/hosts"), "");
    return createVM({ rootfs, kernelArgs });
  });
  expect(await sh(vm, "cat /proc/mounts")).toContain(" /sys/fs/cgroup/memory cgroup ");
  expect(await sh(vm, "busybox hostname -i"), "a guest with no name and no network").toContain("127.0.0.1");
  expect(vm.consoleTail()).toContain("executions get no cgroups");
  expect(vm.info.treeTracking).not.toBe("cgroup");
  await expect(vm.exec({ command: "true", limits: { memoryBytes: 1 << 26 } })).rejects.toMatchObject({
    code: "UNSUPPORTED",
  });

  const child = await vm.spawn({ command: "sh", args: ["-c", "setsid sleep 1000 & wait"] });
  await expect.poll(() => countProcesses(vm, "sleep"), PATIENTLY).toBe(1);
  await child.cancel();
  await child.result;
  await expect.poll(() => countProcesses(vm, "sleep"), PATIENTLY).toBe(0);

  await expectRestart(vm);
  await expectPowerOff(vm);
});
