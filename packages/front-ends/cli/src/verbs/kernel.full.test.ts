import { readFileSync } from "node:fs";
import { join } from "node:path";
import { runCli } from "@guestwire/testing";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";

// Only the nested tests boot these files, since that needs a hypervisor.
test("it writes an uncompressed kernel, and an initramfs with that kernel's drivers", async () => {
  const out = join(folderForTest(), "new folder");
  expect(await runCli(["kernel", "--out", out, "--arch", "x64"])).toMatchObject({ code: 0, stdout: "" });
  const kernel = readFileSync(join(out, "vmlinux"), "latin1");
  expect(kernel.slice(0, 4)).toBe("\x7fELF");
  const [, release] = /Linux version (\S+) /.exec(kernel);
  const initramfs = readFileSync(join(out, "initramfs.cpio"));
  for (const name of ["virtio_blk", "vmw_vsock_virtio_transport"]) {
    expect(initramfs.includes(`lib/modules/${release}/${name}.ko`), name).toBe(true);
  }
});

test("a file that is no kernel is refused", async () => {
  const refused = await runCli(["kernel", "--out", folderForTest(), "--kernel", import.meta.filename]);
  expect(refused).toMatchObject({ code: 125, stderr: expect.stringContaining("is not a Linux kernel") });
});
