import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { expectPowerOff } from "../test/guest.ts";
import { bundleInto, withRoot, writeBusybox } from "../test/images.ts";
import { bundlesForTest, expectUpgrade, killEveryNode, killForLackOfMemory, startWork } from "../test/survival.ts";
import { createVM, type QemuVM } from "./index.ts";

let vm: QemuVM;
beforeAll(async () => {
  vm = await withRoot(async (rootfs) => {
    await writeBusybox(rootfs);
    await mkdir(join(rootfs, "etc/guestwire"));
    await writeFile(join(rootfs, "etc/guestwire/agent.json"), '{ "user": "guest" }');
    await writeFile(join(rootfs, "etc/profile"), "export PATH=/bin\n");
    await bundleInto(rootfs);
    await writeFile(join(rootfs, "workspace/of-the-image"), "");
    return createVM({ rootfs });
  });
});
afterAll(() => vm?.dispose());

async function output(line: string, options?: Parameters<QemuVM["execShell"]>[1]): Promise<string> {
  const { stdout, stderr } = await vm.execShell(line, options);
  return Buffer.concat([stdout, stderr]).toString().trim();
}

test("the default user can write in the workspace that the bundle made", async () => {
  expect(await output("touch x && stat -c %U . x")).toBe("guest\nguest");
});

test("a command may open 65,536 files", async () => {
  expect(await output("ulimit -n")).toBe("65536");
});

test("busybox's shell keeps the PATH that was asked for, with a text of any length", async () => {
  for (const comment of ["", "x".repeat(200_000)])
    expect(await output(`echo $0 $PATH #${comment}`, { env: { PATH: "/asked" } })).toBe("/bin/sh /asked:/bin");
});

test("a tunnel reaches an address once the guest has it, and not before", async () => {
  const address = { host: "192.0.2.15", port: 8080 };
  // The guest has no network card, so this dial cannot leave the guest even if the agent wrongly allows it.
  await expect(vm.dial(address)).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
  const serve = `ip address add ${address.host}/32 dev lo && httpd -p ${address.host}:8080 -h /etc`;
  expect(await output(serve, { user: "root" })).toBe("");
  await vm.waitForPort(address);
  const { readable, writable } = await vm.dial(address);
  await writable.getWriter().write("GET /hostname HTTP/1.0\r\n\r\n");
  expect(await text(readable)).toMatch(/\r\n\r\nguestwire\n$/);
});

test("a build and a dev server live through pkill -f node, an OOM kill and an upgrade, and Shutdown still works", async () => {
  const { good } = await bundlesForTest();
  const work = await startWork(vm);
  await killEveryNode(vm);
  await killForLackOfMemory(vm);
  await expectUpgrade(vm, good);
  await work.expectUnharmed();
  await expectPowerOff(vm);
});
