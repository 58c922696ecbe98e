import { createHash, randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runCli, startCli } from "@guestwire/testing";
import { folderForTest } from "@guestwire/testing/scoped";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { countProcesses, PATIENTLY, sh } from "../test/guest.ts";
import { createVM, type QemuVM } from "./index.ts";

const MiB = 1024 * 1024;
const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

let vm: QemuVM;
beforeAll(async () => {
  vm = await createVM();
});
afterAll(() => vm?.dispose());

test("a web project goes in, is served through a forwarded port and stopped, and its result comes out", async () => {
  const cwd = folderForTest();
  const options = { cwd, env: { GUESTWIRE_TARGET: vm.target } };
  const large = randomBytes(8 * MiB);
  mkdirSync(join(cwd, "site/www"), { recursive: true });
  writeFileSync(join(cwd, "site/www/index.html"), "<h1>Hello</h1>");
  writeFileSync(join(cwd, "site/www/large.bin"), large);
  const serve =
    "#!/bin/sh\nmkdir out\nsha256sum www/large.bin > out/sum\nhttpd -f -vv -p 127.0.0.1:8080 -h www 2> out/log &\nwait\n";
  writeFileSync(join(cwd, "site/serve"), serve, { mode: 0o755 });
  expect(await runCli(["cp", "-r", "--user", "guest", "site", "guest:/home/guest"], options)).toMatchObject({
    code: 0,
    stderr: "",
  });

  const server = await vm.spawn({ command: "./serve", cwd: "/home/guest/site", user: "guest", detached: true });
  await vm.waitForPort(8080, { timeoutMs: PATIENTLY.timeout });
  const forward = startCli(["forward", "--json", "0:8080"], options);
  onTestFinished(() => void forward.process.kill());
  await expect.poll(() => forward.stdout, PATIENTLY).toContain("\n");
  const { url } = JSON.parse(forward.stdout);
  expect(await (await fetch(url)).text()).toBe("<h1>Hello</h1>");
  expect(sha256(Buffer.from(await (await fetch(`${url}/large.bin`)).arrayBuffer()))).toBe(sha256(large));

  expect(await server.cancel()).toMatchObject({ status: "cancelled", survivors: [] });
  expect(await countProcesses(vm, "httpd")).toBe(0);
  await expect(fetch(url)).rejects.toThrow();
  expect(await runCli(["cp", "-r", "guest:/home/guest/site/out", "."], options)).toMatchObject({ code: 0, stderr: "" });
  expect(readFileSync(join(cwd, "out/sum"), "utf8")).toBe(`${sha256(large)}  www/large.bin\n`);
  expect(readFileSync(join(cwd, "out/log"), "utf8")).toContain("url:/large.bin");
});

test("a write that fills the disk leaves the old content, and gives the room back", async () => {
  await sh(vm, "mkdir /tmp/small; mount -t tmpfs -o size=512k small /tmp/small; printf old > /tmp/small/file");
  const disk = async () => (await vm.stats()).disks.find(({ path }) => path === "/tmp/small");
  await expect
    .poll(disk, PATIENTLY)
    .toMatchObject({ type: "tmpfs", totalBytes: MiB / 2, usedBytes: 4096, workspace: false });
  for (const size of [600 * 1024, 3 * MiB]) {
    await expect(vm.files.write("/tmp/small/file", new Uint8Array(size))).rejects.toMatchObject({
      code: "IO_FAILED",
      detail: { errno: "ENOSPC", path: "/tmp/small/file" },
    });
    expect(await sh(vm, "ls -A /tmp/small; cat /tmp/small/file")).toBe("file\nold");
    await expect.poll(disk, PATIENTLY).toMatchObject({ usedBytes: 4096 });
  }
});

test("mounts are respected", async () => {
  await sh(vm, "mkdir -p /tmp/tree/mount; mount -t tmpfs inner /tmp/tree/mount; : > /tmp/tree/mount/kept");
  await expect(vm.files.remove("/tmp/tree", { recursive: true })).rejects.toMatchObject({
    detail: { errno: "EBUSY", path: "/tmp/tree/mount" },
  });
  await sh(vm, "mkdir /tmp/other; mount -t tmpfs other /tmp/other");
  await expect(vm.files.move("/tmp/tree", "/tmp/other/tree")).rejects.toMatchObject({ detail: { errno: "EBUSY" } });
  expect(await sh(vm, "ls -A /tmp/other; ls /tmp/tree/mount")).toBe("kept");
  await vm.files.move("/tmp/tree/mount/kept", "/tmp/other/moved");
  expect(await sh(vm, "ls -A /tmp/tree/mount; ls -A /tmp/other")).toBe("moved");
});

test("a file that is a mount point, or in a read-only mount, is written in place", async () => {
  await sh(
    vm,
    `mkdir /tmp/binds /tmp/binds/frozen; cd /tmp/binds; echo the old content > real; : > bound; mount -o bind real bound
    mount -t tmpfs frozen frozen; : > frozen/bound; mount -o remount,ro frozen; mount -o bind real frozen/bound`,
  );
  for (const path of ["/tmp/binds/bound", "/tmp/binds/frozen/bound"]) {
    await vm.files.write(path, path);
    expect(await sh(vm, "cat /tmp/binds/real")).toBe(path);
  }
  expect(await sh(vm, "ls -A /tmp/binds")).toBe("bound\nfrozen\nreal");
});

test("a write in place that would fill the disk leaves the old content", async () => {
  await sh(
    vm,
    "mkdir /tmp/tight; mount -t tmpfs -o size=512k tight /tmp/tight; cd /tmp/tight; printf old > file; ln file other",
  );
  await expect(vm.files.write("/tmp/tight/file", new Uint8Array(400 * 1024))).rejects.toMatchObject({
    detail: { errno: "ENOSPC" },
  });
  expect(await sh(vm, "cat /tmp/tight/other")).toBe("old");
});

test("a move between two mounts of one folder loses nothing", async () => {
  await sh(vm, "mkdir -p /tmp/one/tree /tmp/two; echo kept > /tmp/one/tree/file; mount -o bind /tmp/one /tmp/two");
  await vm.files.move("/tmp/one/tree/file", "/tmp/two/tree/file");
  await expect(vm.files.move("/tmp/one/tree", "/tmp/two/tree/inside")).rejects.toMatchObject({
    detail: { errno: "EINVAL" },
  });
  expect(await sh(vm, "ls -A /tmp/one/tree; cat /tmp/one/tree/file")).toBe("file\nkept");
});

test("the kernel's own files hang nothing and are not replaced", async () => {
  await expect(vm.files.read("/proc/kmsg")).rejects.toMatchObject({ detail: { errno: "EAGAIN" } });
  await expect(vm.files.write("/proc/sys/kernel/hostname", "x")).rejects.toMatchObject({ detail: { errno: "EINVAL" } });
  await expect(vm.files.write("/dev/null", "x")).rejects.toMatchObject({ detail: { errno: "EINVAL" } });
  expect(sha256(await vm.files.read("/proc/crypto"))).toBe((await sh(vm, "sha256sum /proc/crypto")).slice(0, 64));
});

test("a user has their supplementary groups", async () => {
  await sh(vm, "echo shared > /tmp/shared; chown root:users /tmp/shared; chmod 640 /tmp/shared");
  expect(await vm.files.readText("/tmp/shared", { user: "guest" })).toBe("shared\n");
  await expect(vm.files.read("/tmp/shared", { user: "nobody" })).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
});

test("a server on ::1 alone is reached", async () => {
  await vm.spawn({ command: "httpd", args: ["-f", "-p", "[::1]:8081", "-h", "/etc"] });
  await vm.waitForPort(8081, { timeoutMs: PATIENTLY.timeout });
  await using forward = await vm.forward(8081);
  expect(await (await fetch(`${forward.url}/hostname`)).text()).toBe("guestwire\n");
});

test("a kill for lack of memory is counted", async () => {
  const before = (await vm.stats()).oomKills;
  await vm.exec({ command: "tail", args: ["/dev/zero"], limits: { memoryBytes: 8 * MiB } });
  expect((await vm.stats()).oomKills).toBeGreaterThan(before);
});
