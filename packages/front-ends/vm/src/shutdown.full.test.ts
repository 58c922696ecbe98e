// QEMU stands in for Firecracker here, by giving its ACPI tables the same maker. It reports a reboot as `reset`.
import { expect, test } from "vitest";
import { expectPowerOff, sh } from "../test/guest.ts";
import { bundleInto, INITS, withRoot } from "../test/images.ts";
import { createVM } from "./index.ts";

const qemuArgs = ["-machine", "x-oem-id=FIRECK"];
const onX64 = test.runIf(process.arch === "x64");

onX64.for(INITS)("under %s, Shutdown is a reboot on a machine that says it is Firecracker", async ([, write]) => {
  await using vm = await withRoot(async (rootfs) => {
    await write(rootfs);
    await bundleInto(rootfs);
    return createVM({ rootfs, qemuArgs });
  });
  await vm.shutdown();
  expect(await vm.ended, vm.consoleTail(30)).toBe("reset");
  expect(vm.consoleTail()).toContain("reboot: Restarting system");
});

onX64("--shutdown-command wins there", async () => {
  const agentArgs = ["--shutdown-command=/opt/guestwire/bin/guestwire-init --poweroff"];
  await using vm = await createVM({ qemuArgs, agentArgs });
  await expectPowerOff(vm);
});

test("Firecracker's kernel arguments alone do not make Shutdown a reboot", async () => {
  await using vm = await createVM({ kernelArgs: ["reboot=k"] });
  await sh(vm, "rm /bin/poweroff /bin/reboot");
  await expectPowerOff(vm);
});
