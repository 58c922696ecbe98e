// Under each init, commands outlive the agent's serving process, and daemons outlive its keeper.
import { join } from "node:path";
import { runOnHost, writeDiskImage } from "@guestwire/image";
import { runCli } from "@guestwire/testing";
import { folderForTest } from "@guestwire/testing/scoped";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { countProcesses, expectPowerOff, expectRestart, PATIENTLY, sh } from "../test/guest.ts";
import { bundleInto, withRoot, writeBusybox, writeBusyboxWithInit, writeDebian, writeOpenRc } from "../test/images.ts";
import {
  bundlesForTest,
  expectInstalled,
  expectUpgrade,
  killEveryNode,
  killForLackOfMemory,
  startServer,
  startWork,
} from "../test/survival.ts";
import { createVM, type QemuVM } from "./index.ts";

const INITS = [
  { init: "guestwire", write: writeDebian, kernelArgs: ["init=/opt/guestwire/bin/guestwire-init"] },
  { init: "systemd", write: writeDebian, reload: "systemctl reload guestwire-agent" },
  { init: "openrc", write: writeOpenRc, reload: "/sbin/rc-service guestwire-agent reload" },
  { init: "busybox", write: writeBusyboxWithInit },
];

describe.for(INITS)("under the init $init", ({ init, write, kernelArgs, reload }) => {
  let vm: QemuVM;
  beforeAll(async () => {
    vm = await withRoot(async (rootfs) => {
      await write(rootfs);
      await bundleInto(rootfs, "--init", init);
      return createVM({ rootfs, kernelArgs });
    });
  });
  afterAll(() => vm?.dispose());

  test("a build and a dev server live through pkill -f node, an OOM kill, an upgrade and a broken one", async () => {
    const { good, broken } = await bundlesForTest();
    const work = await startWork(vm);
    await killEveryNode(vm);
    await killForLackOfMemory(vm);
    await expectUpgrade(vm, good);
    expect(await runCli(["upgrade", "--target", vm.target, "--bundle", broken])).toMatchObject({
      code: 125,
      stderr: expect.stringMatching(/not upgraded: the new agent ended.*still runs guestwire new/),
    });
    await expectInstalled(vm, "new");
    await work.expectUnharmed();
  });

  test.runIf(reload)("a reload switches to the bundle in place, and fails if it had to go back", async () => {
    const { broken } = await bundlesForTest();
    const work = await startWork(vm);
    const replaceBundle = (change) =>
      sh(vm, `cd /opt; cp -al guestwire next; ${change}; rm -r guestwire; mv next guestwire`);
    await replaceBundle(`sed -i 's/"version": ".*"/"version": "reloaded"/' next/guestwire-bundle.json`);
    await sh(vm, reload);
    await expectInstalled(vm, "reloaded");

    await vm.files.copyIn(join(broken, "agent/guestwire-agent.cjs"), "/tmp/broken.cjs");
    await replaceBundle("rm next/agent/guestwire-agent.cjs; cp /tmp/broken.cjs next/agent/guestwire-agent.cjs");
    expect((await vm.execShell(reload, { login: false })).exit).toEqual({ kind: "exited", code: 1 });
    expect(await sh(vm, "cat /run/guestwire/reload-outcome")).toMatch(/^failed: the new agent ended/);
    await expectInstalled(vm, "reloaded");
    await killEveryNode(vm);
    await work.expectUnharmed();
  });

  test("each time the keeper is killed, what was active is interrupted, and a daemon runs on within its limits", async () => {
    const server = await startServer(vm, 8081);
    for (let time = 0; time < 2; time++) {
      await expectRestart(vm);
      await server.expectServing();
      const limits = `cd /sys/fs/cgroup$(sed -n s/^0:://p /proc/${server.pid}/cgroup); cat memory.max pids.max`;
      await expect.poll(() => sh(vm, limits), PATIENTLY).toBe(`${64 << 20}\n50`);
    }
    await server.stop();
  });

  test.runIf(init === "systemd").for(["true", "kill -STOP $PPID"])(
    "stopping the unit stops everything, after %s",
    async (before) => {
      await startServer(vm, 8082);
      const [setting, pause] = ["/etc/systemd/system/guestwire-agent.service.d", "/run/stopped"];
      await sh(vm, `mkdir -p ${setting}; printf '[Service]\\nTimeoutStopSec=15\\n' >${setting}/stop.conf`);
      const cycle = `systemctl stop guestwire-agent; sleep 1; pgrep -c 'busybox|sleep|guestwire' >${pause}
        systemctl start guestwire-agent`;
      const line = `rm -f ${pause}; systemctl daemon-reload; systemd-run --on-active=1 sh -c "${cycle}"; ${before}; sleep 1000`;
      await expect(sh(vm, line)).rejects.toMatchObject({ name: "VMError" });
      await expect.poll(() => sh(vm, `cat ${pause}`), PATIENTLY).toBe("0");
      expect(await countProcesses(vm, "busybox")).toBe(0);
    },
  );

  test("Shutdown still powers off", () => expectPowerOff(vm));
});

test("a guest boots into the new bundle after a power cut, and shuts down cleanly after an upgrade", async () => {
  const { good } = await bundlesForTest();
  const disk = join(folderForTest(), "disk.img");
  await withRoot(async (root) => {
    await writeBusybox(root);
    await bundleInto(root);
    await writeDiskImage(root, disk);
  });
  // What is written to a rootfs is thrown away, so the guest boots from a second disk.
  const boot = () =>
    withRoot(async (rootfs) => {
      await writeBusybox(rootfs);
      const qemuArgs = ["-drive", `if=none,id=kept,format=raw,file=${disk}`, "-device", "virtio-blk-pci,drive=kept"];
      return createVM({ rootfs, qemuArgs, kernelArgs: ["root=/dev/vdb"] });
    });
  {
    await using vm = await boot();
    await expectUpgrade(vm, good);
  }
  await using vm = await boot();
  await expect.poll(() => sh(vm, "ls -A /opt"), PATIENTLY).toBe("guestwire");
  await expectInstalled(vm, "new");
  await sh(vm, "cd /opt/guestwire/bin; cp guestwire-init copy; echo >>copy; mv copy guestwire-init");
  await expectUpgrade(vm, good);
  await expectPowerOff(vm);
  const features = (await runOnHost(["/sbin/dumpe2fs", "-h", disk])).toString();
  expect(features).toContain("has_journal");
  expect(features).not.toContain("needs_recovery");
});
