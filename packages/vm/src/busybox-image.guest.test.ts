import { afterAll, beforeAll, expect, test } from "vitest";
import { BUSYBOX_LACKS, bootBusyboxImage } from "../test/busybox-image.ts";
import { describeContainment } from "../test/containment.ts";
import { expectConformance, expectRestart, sh } from "../test/guest.ts";
import type { QemuVM } from "./index.ts";

let vm: QemuVM;
beforeAll(async () => {
  vm = await bootBusyboxImage();
});
afterAll(() => vm?.dispose());

test("the image is read-only and has no libc, and the scratch folders are writable", async () => {
  expect(await sh(vm, "touch /file 2>&1; :")).toContain("Read-only file system");
  expect(await sh(vm, "find / -xdev -name '*.so*' ! -path '/opt/guestwire/*'")).toBe("");
  expect(await sh(vm, "touch /tmp/file /run/file /dev/shm/file file; pwd")).toBe("/workspace");
});

test("--check finds nothing lacking", async () => {
  const report = await sh(vm, "/opt/guestwire/bin/guestwire-agent --check --cgroup-root /sys/fs/cgroup");
  expect(report).toMatch(/^ok +vsock$/m);
  expect(report).not.toMatch(/missing/i);
});

// The whole suite takes ten minutes under emulation, so it is in the full tier.
test("the conformance cases that depend on cgroups, users or the guest's init pass", { timeout: 3_600_000 }, () => {
  const select = ["resources", "cancel", "timeout", "children", "signal", "user", "restored"];
  return expectConformance(vm, { select, unsupported: BUSYBOX_LACKS.filter((name) => name.startsWith("children/")) });
});

describeContainment(() => vm);

test("after kill -9 of the keeper, the agent returns and says interrupted", () => expectRestart(vm));

test("Shutdown stops executions, and then powers off", async () => {
  const child = await vm.spawn({
    command: "sh",
    args: ["-c", "trap 'echo stopped; exit' TERM; echo up; sleep 1000 & wait"],
  });
  const output = child.stdout.getReader();
  await output.read();
  await vm.shutdown();
  expect(Buffer.from((await output.read()).value).toString()).toBe("stopped\n");
  expect(await child.result).toMatchObject({ status: "cancelled", cause: "shutdown" });
  expect(await vm.ended).toBe("powered-off");
});
