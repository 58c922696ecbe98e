import { createHash } from "node:crypto";
import { mkdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { VM } from "@guestwire/client";
import { provideProgram, runOnHost } from "@guestwire/image";
import { folderForTest } from "@guestwire/testing/scoped";
import { beforeAll, expect, test } from "vitest";
import { bootInClosedNetwork } from "../test/closed-network.ts";
import { PATIENTLY, sh } from "../test/guest.ts";
import { bundleInto, withRoot, writeBusybox, writeBusyboxWithInit, writeDebian, writeOpenRc } from "../test/images.ts";
import { kernelWithout } from "../test/kernels.ts";
import { createVM } from "./index.ts";

const STATES = {
  missing: async () => {},
  empty: (path: string) => writeFile(path, ""),
  "a dangling link": (path: string) => symlink("../run/nothing/here", path),
  "another machine's": (path: string) => writeFile(path, "nameserver 10.0.2.99"),
};

// This also fetches all that a boot needs.
let cardsByDefault: string;
beforeAll(async () => {
  await provideProgram({ name: "mke2fs", package: "e2fsprogs" });
  await using vm = await createVM();
  cardsByDefault = await sh(vm, "ls /sys/class/net; grep -l 0x0200 /sys/bus/pci/devices/*/class; :");
});

async function expectNetwork(vm: VM): Promise<void> {
  for (const host of ["server.test", "10.0.2.2"]) {
    expect(await sh(vm, `busybox wget -qO- http://${host}/hello`, { user: "guest" })).toBe("hello from the host");
  }
}

test("a guest has no card unless it is asked for", () => expect(cardsByDefault).toBe("lo"));

test("the default guest's first command has an address, a route and a name server", async () => {
  await expectNetwork(await bootInClosedNetwork([]));
});

test.for([
  ["guestwire-init", "read-only", "missing", "missing", writeBusybox],
  ["guestwire-init", "writable", "empty", "a dangling link", writeBusybox],
  ["busybox's init", "writable", "missing", "empty", writeBusyboxWithInit],
  ["busybox's init", "read-only", "empty", "a dangling link", writeBusyboxWithInit],
  ["OpenRC", "read-only", "a dangling link", "another machine's", writeOpenRc],
  ["systemd", "read-only", "missing", "a dangling link", writeDebian],
] as const)(
  "names resolve under %s, on a %s root whose hosts is %s and whose resolv.conf is %s",
  async ([, root, hosts, resolver, write]) => {
    const vm = await withRoot(async (rootfs) => {
      await write(rootfs);
      await bundleInto(rootfs);
      await writeFile(join(rootfs, "etc/hostname"), "box\n");
      await symlink("../etc/hostname", join(rootfs, "etc/relative"));
      for (const [name, state] of Object.entries({ hosts, "resolv.conf": resolver })) {
        await rm(join(rootfs, "etc", name), { force: true });
        await STATES[state](join(rootfs, "etc", name));
      }
      return bootInClosedNetwork(["--rootfs", rootfs, ...(root === "read-only" ? ["--read-only"] : [])]);
    });
    await expectNetwork(vm);
    expect(await sh(vm, "busybox ping -4 -c1 localhost")).toContain("(127.0.0.1)");
    expect(await sh(vm, "busybox hostname; busybox hostname -i", { user: "guest" })).toBe("box\n127.0.1.1");
    const rest = await sh(vm, "cat /etc/relative; touch /etc/new 2>/dev/null && echo writable || echo read-only");
    expect(rest).toBe(`box\n${root}`);
  },
);

/** Makes the folder an apt repository, with one package that holds /usr/share/greeting. */
async function writeRepository(folder: string): Promise<void> {
  const [content, file] = [join(folder, "content"), join(folder, "greeting.deb")];
  const control = "Package: greeting\nVersion: 1\nArchitecture: all\nMaintainer: Test\nDescription: A test\n";
  for (const name of ["DEBIAN", "usr/share"]) await mkdir(join(content, name), { recursive: true });
  await writeFile(join(content, "DEBIAN/control"), control);
  await writeFile(join(content, "usr/share/greeting"), "installed\n");
  await runOnHost(["dpkg-deb", "--build", content, file]);
  const bytes = await readFile(file);
  const digest = createHash("sha256").update(bytes).digest("hex");
  const index = `${control}Filename: greeting.deb\nSize: ${bytes.length}\nSHA256: ${digest}\n`;
  await writeFile(join(folder, "Packages"), index);
}

test("Debian installs a package, and a restart of the agent keeps a command's resolv.conf", async () => {
  const served = folderForTest();
  await writeRepository(served);
  const vm = await withRoot(async (rootfs) => {
    await writeDebian(rootfs);
    await bundleInto(rootfs);
    await writeFile(join(rootfs, "etc/apt/sources.list"), "deb [trusted=yes] http://server.test/ ./\n");
    return bootInClosedNetwork(["--rootfs", rootfs], served);
  });
  await sh(vm, "apt-get update && apt-get install -y greeting");
  expect(await sh(vm, "cat /usr/share/greeting")).toBe("installed");

  const { instanceId } = vm.info;
  await sh(vm, "echo 'search test' >>/etc/resolv.conf; systemd-run --on-active=1 systemctl restart guestwire-agent");
  await expect.poll(async () => (await vm.refreshInfo()).instanceId, PATIENTLY).not.toBe(instanceId);
  expect(await sh(vm, "busybox wget -qO- http://server/hello")).toBe("hello from the host");
});

test("a guest that cannot set its network up fails to boot, and says why", async () => {
  const kernel = await kernelWithout("virtio_net.ko");
  await expect(bootInClosedNetwork(["--kernel", kernel])).rejects.toThrow(
    /its network was not set up[\s\S]*cannot find the network card/,
  );
});
