// Runs the commands of the manual's cloud-init recipe. A unit stands in for cloud-init, and a file for the web server.
import { mkdir, readFile, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { runOnHost, unpackProgram } from "@guestwire/image";
import { builtFile } from "@guestwire/linux";
import { runCliInShell } from "@guestwire/testing";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";
import { sh } from "../test/guest.ts";
import { node24, withRoot, writeDebian } from "../test/images.ts";
import { createVM } from "./index.ts";

async function readRecipe(): Promise<{ onHost: string; inGuest: string }> {
  const page = await readFile(builtFile("../docs/embedding.md"), "utf8");
  const [, onHost = "", config = ""] = /### cloud-init\n.*?```sh\n(.*?)```.*?```yaml\n(.*?)```/s.exec(page) ?? [];
  return { onHost, inGuest: [...config.matchAll(/^ {2}- (.*)$/gm)].map(([, command]) => command).join("\n") };
}

async function addCurl(root: string): Promise<void> {
  const curl = await unpackProgram({ name: "curl", package: "curl" });
  await mkdir(join(root, dirname(curl.root)), { recursive: true });
  await runOnHost(["cp", "-a", curl.root, join(root, curl.root)]);
  const words = curl.command.map((word) => `'${word}'`).join(" ");
  await writeFile(join(root, "usr/bin/curl"), `#!/bin/sh\nexec ${words} "$@"\n`, { mode: 0o755 });
}

async function runAtBoot(root: string, script: string): Promise<void> {
  const units = join(root, "etc/systemd/system");
  await writeFile(join(root, "srv/runcmd"), script);
  await writeFile(join(units, "runcmd.service"), "[Service]\nExecStart=/bin/sh -e /srv/runcmd\n");
  await mkdir(join(units, "multi-user.target.wants"), { recursive: true });
  await symlink("../runcmd.service", join(units, "multi-user.target.wants/runcmd.service"));
}

test("the cloud-init recipe starts an agent that runs on Debian's Node", async () => {
  const { onHost, inGuest } = await readRecipe();
  const cwd = folderForTest();
  const withDebiansNode = onHost.replace("guestwire bundle", 'guestwire bundle --node "$NODE"');
  const made = await runCliInShell(`set -e; ${withDebiansNode}`, { cwd, env: { NODE: await node24() } });
  expect(made.code, made.stderr).toBe(0);

  await using vm = await withRoot(async (rootfs) => {
    await writeDebian(rootfs);
    await addCurl(rootfs);
    await runOnHost(["cp", join(cwd, "overlay.tar.gz"), join(rootfs, "srv")]);
    await runAtBoot(rootfs, inGuest.replace("https://example.com/", "file:///srv/"));
    return createVM({ rootfs, memoryBytes: 1 << 30 });
  });
  expect(await sh(vm, "systemctl is-enabled guestwire-agent; stat -c %a / /tmp")).toBe("enabled\n755\n1777");
  expect(await sh(vm, "find /usr/share/nodejs -name '*.js'")).not.toBe("");
});
