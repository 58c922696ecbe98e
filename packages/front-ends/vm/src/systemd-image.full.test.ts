import { afterAll, beforeAll, expect, test } from "vitest";
import { describeContainment } from "../test/containment.ts";
import { expectConformance, expectPowerOff, expectRestart, sh } from "../test/guest.ts";
import { bundleInto, node24, TOKEN, withRoot, writeDebian, writeSettings } from "../test/images.ts";
import { createVM, type QemuVM } from "./index.ts";

let vm: QemuVM;
beforeAll(async () => {
  vm = await withRoot(async (rootfs) => {
    await writeDebian(rootfs);
    expect(await bundleInto(rootfs, "--node", await node24())).toContain("systemd");
    await writeSettings(rootfs);
    return createVM({ rootfs, token: TOKEN, memoryBytes: 1 << 30 });
  });
});
afterAll(() => vm?.dispose());

test("the unit is ready, has its cgroup delegated, and reads the image's settings", async () => {
  const state = await sh(
    vm,
    "systemctl start guestwire-agent; systemctl show guestwire-agent -p ActiveState -p Delegate",
  );
  expect(state.split("\n").sort()).toEqual(["ActiveState=active", "Delegate=yes"]);
  expect(await sh(vm, "cat /proc/self/cgroup")).toMatch(/^0::\/system.slice\/guestwire-agent.service\/./);
  expect(vm.info.limits.maxRunning).toBe(48);
});

test("the unit stays enabled where presets disable all others", async () => {
  await sh(vm, "echo 'disable *' > /etc/systemd/system-preset/99-default.preset; systemctl preset guestwire-agent");
  expect(await sh(vm, "systemctl is-enabled guestwire-agent")).toBe("enabled");
});

test("the conformance suite passes, on Node 24", { timeout: 3_600_000 }, async () => {
  expect(await sh(vm, "cat /opt/guestwire/guestwire-bundle.json")).toContain('"node": "24.');
  await expectConformance(vm);
});

describeContainment(() => vm);

test("after kill -9 of the keeper, the agent returns and says interrupted", () => expectRestart(vm));

test("Shutdown powers off", () => expectPowerOff(vm));
