// `guestwire vm start` with KVM and the kernel's vsock, and each client's `vsock:` dialer. All of it runs in the VM host.
import { createHash, randomBytes } from "node:crypto";
import { join, relative } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import type { VM } from "@guestwire/client";
import { bashProgram, busyboxProgram, cacheFolder, debianKernel, writeDiskImage } from "@guestwire/image";
import { builtFile } from "@guestwire/linux";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { countProcesses, sh } from "../test/guest.ts";
import { bundleInto, withRoot, writeBusybox } from "../test/images.ts";
import { buildDrivers, DRIVERS, startDriver } from "../test/nested/drivers.ts";
import { bootVmHost, NO_VM_HOST } from "../test/nested/vm-host.ts";
import type { QemuVM } from "./index.ts";

const GUESTWIRE = "node /guestwire/dist/guestwire.cjs";

describe.skipIf(NO_VM_HOST)("QEMU with KVM and the kernel's vsock", () => {
  let host: QemuVM;
  let machine: Awaited<ReturnType<VM["spawn"]>>;
  let said: Promise<string>;
  let target: string;

  beforeAll(async () => {
    host = await withRoot(async (root) => {
      const disk = join(root, "../rootfs.ext4");
      await writeBusybox(root);
      await bundleInto(root);
      await writeDiskImage(root, disk);
      return bootVmHost({
        "/rootfs.ext4": disk,
        "/guestwire/dist": builtFile(""),
        "/guestwire/package.json": builtFile("../package.json"),
        ...(await cachedDownloads()),
        ...(await buildDrivers(join(root, ".."))),
      });
    });
    const line = `exec ${GUESTWIRE} vm start --accel kvm --vsock kernel --rootfs /rootfs.ext4`;
    machine = await host.spawn({ command: "sh", args: ["-c", line], env: { GUESTWIRE_CACHE_DIR: "/cache" } });
    said = new Response(machine.stderr).text();
    target = (await createInterface(Readable.fromWeb(machine.stdout))[Symbol.asyncIterator]().next()).value;
    if (!target) throw new Error(await said);
  });
  afterAll(() => host?.dispose());

  test("vm start prints a vsock: target, and its guest runs on KVM", async () => {
    expect(target).toMatch(/^vsock:\d+$/);
    expect(await sh(host, `${GUESTWIRE} exec --target ${target} -- dmesg`)).toContain("Hypervisor detected: KVM");
  });

  test.for(Object.entries(DRIVERS))("the %s client reaches it, with every byte", async ([, line]) => {
    const ask = await startDriver(host, line);
    expect(await ask("connect", { target })).toHaveProperty("ok.instanceId");
    // Only the VM host has this folder.
    const ran = await ask("shell", { line: "test -e /drivers || exit 7", login: false });
    expect(ran).toMatchObject({ ok: { record: { exit: { code: 7 } } } });

    // Several times the buffer of a vsock connection, in each direction.
    const input = randomBytes(2 << 20);
    await host.files.write("/tmp/input", input);
    const stdout = { size: input.length, sha256: createHash("sha256").update(input).digest("hex") };
    const echoed = await ask("exec", { command: "cat", file: "/tmp/input", maxOutputBytes: input.length });
    expect(echoed).toMatchObject({ ok: { stdout } });

    expect(await ask("spawn", { handle: "cat", command: "cat", openStdin: true })).toHaveProperty("ok");
    await ask("write", { handle: "cat", data: btoa("ping") });
    expect(await ask("read", { handle: "cat", stream: "stdout" })).toMatchObject({ ok: { data: btoa("ping") } });
    await ask("endInput", { handle: "cat" });
    expect(await ask("exit", { handle: "cat" })).toMatchObject({ ok: { code: 0 } });
  });

  test.for(Object.entries(DRIVERS))("the %s client finds a port with no listener UNAVAILABLE", async ([, line]) => {
    const ask = await startDriver(host, line);
    const answer = await ask("connect", { target: `${target}:5000`, waitMs: 0 });
    expect(answer).toMatchObject({ error: { code: "UNAVAILABLE" } });
  });

  test("Shutdown ends vm start and its QEMU", async () => {
    expect(await countProcesses(host, "qemu-system-x86")).toBe(1);
    const script = `const vm = await (await import("/guestwire/dist/index.js")).connect("${target}"); await vm.shutdown()`;
    await sh(host, "node --input-type=module", { stdin: script });
    expect(await machine.exit).toEqual({ kind: "exited", code: 0 });
    expect(await said).toContain("the guest powered off");
    expect(await countProcesses(host, "qemu-system-x86")).toBe(0);
  });
});

/** The VM host has no network, so it gets the entries of this machine's cache that `vm start` would download. */
async function cachedDownloads(): Promise<Record<string, string>> {
  const paths = [await debianKernel("x64"), await busyboxProgram("x64"), await bashProgram("x64")];
  const entries = paths.map((path) => relative(cacheFolder(), path).split("/")[0]);
  return Object.fromEntries(entries.map((entry) => [`/cache/${entry}`, join(cacheFolder(), entry)]));
}
