import { afterAll, beforeAll, expect, test } from "vitest";
import { bootBusyboxImage } from "../test/busybox-image.ts";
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

// The whole suite is slow under emulation, so it is in the full tier.
test("the conformance cases that depend on cgroups, users or the guest's init pass", { timeout: 3_600_000 }, () => {
  const select = [
    ...["resources", "restored", "user", "cancel/finds-a-hidden-daemon", "cancel/kills-a-stubborn-child"],
    ...["timeout/leaves-no-orphans", "stop/*-at-exec-*", "stop/lists-what-it-ended", "stop/spares-other-executions"],
    ...["children/{holding-the-pipe,filter-on-a-named-pipe,followed,killed,survivors-of-every-kind,no-survivors}"],
    ...["signal/{scopes,group,after-the-end,reused-pid}"],
  ];
  return expectConformance(vm, { select });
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
