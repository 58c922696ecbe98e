import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { writeDiskImage } from "@guestwire/image";
import { expect, test } from "vitest";
import { buildForArm64 } from "../test/arm64.ts";
import { expectMaxRunningFits, expectPowerOff, expectRestart, sh } from "../test/guest.ts";
import { bundleInto, node24, withRoot, writeBusybox, writeBusyboxWithInit, writeOpenRc } from "../test/images.ts";
import { createVM } from "./index.ts";

test("under guestwire-init 1,024 executions run at once, and Shutdown can be a reboot", async () => {
  const agentArgs = ["--shutdown-command=/opt/guestwire/bin/guestwire-init --reboot"];
  await using vm = await createVM({ memoryBytes: 2 ** 31, agentArgs });
  await expectMaxRunningFits(vm);
  await vm.shutdown();
  expect(await vm.ended).toBe("reset");
  expect(vm.consoleTail()).toContain("guestwire-init: rebooting");
});

test("an arm64 bundle runs commands in qemu-system-aarch64, from a disk image", { timeout: 1_800_000 }, async () => {
  await buildForArm64();
  await withRoot(async (root) => {
    await writeBusybox(root, "arm64");
    await bundleInto(root, "--arch", "arm64", "--node", await node24("arm64"));
    const rootfs = join(root, "../root,disk.img");
    await writeDiskImage(root, rootfs);
    await using vm = await createVM({ arch: "arm64", rootfs, cpus: 2 });
    expect(await sh(vm, "uname -m; nproc; id -un; cat", { user: "guest", stdin: "in" })).toBe("aarch64\n2\nguest\nin");
    expect((await vm.execShell("kill -40 $$")).exit).toMatchObject({ signalNumber: 40 });
    const terminal = await vm.terminal({ command: "stty", args: ["size"], cols: 113, rows: 37 });
    let shown = "";
    for await (const bytes of terminal) shown += Buffer.from(bytes);
    expect(shown).toBe("37 113\r\n");
    await expectPowerOff(vm);
  });
});

test.for([
  ["busybox's init", writeBusyboxWithInit, "/etc/inittab"],
  ["OpenRC", writeOpenRc, "OpenRC"],
] as const)("under %s the agent has cgroups, is restarted, and powers off", async ([, write, detected]) => {
  await using vm = await withRoot(async (rootfs) => {
    await write(rootfs);
    expect(await bundleInto(rootfs)).toContain(detected);
    return createVM({ rootfs, memoryBytes: 256 << 20 });
  });
  expect(vm.info.treeTracking).toBe("cgroup");
  expect(await sh(vm, "readlink /proc/1/exe")).toBe("/bin/busybox");
  await expectRestart(vm);
  await expectPowerOff(vm);
});

test("a read-only image's files in /workspace are not hidden", () =>
  withRoot(async (rootfs) => {
    await writeBusybox(rootfs);
    await bundleInto(rootfs);
    await writeFile(join(rootfs, "workspace/app"), "from the image");
    await using vm = await createVM({ rootfs, readOnly: true });
    expect(await sh(vm, "cat app")).toBe("from the image");
  }));

test("flags for the agent are refused, not dropped, under another init", () =>
  withRoot(async (rootfs) => {
    await writeBusyboxWithInit(rootfs);
    await expect(createVM({ rootfs, agentArgs: ["--disable=files"] })).rejects.toThrow("/etc/guestwire/agent.json");
  }));

test("an agent that refuses its flags fails the boot, in its own words", async () => {
  await expect(createVM({ agentArgs: ["--no-such-flag"] })).rejects.toThrow(/before it was ready[\s\S]*no-such-flag/);
});
