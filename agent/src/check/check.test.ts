import { startCommand } from "@guestwire/testing";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";

import { check } from "../../test/run-check.ts";

test("it says what is lacking and what follows", async () => {
  const { code, stdout } = await check(["--memory-dir", "/no/such/folder"]);
  expect(code).toBe(0);
  expect(stdout).toMatch(/^ok +devpts$/m);
  expect(stdout).toMatch(/^missing +script storage: .*\n +effect: scripts cannot start/m);
});

test.each([
  ["no device", "true", /reports none/],
  ["a device", "mkdir -p acpi/drivers/vmgenid/QEMUVGID:00/driver", /reports them/],
])("it says whether the kernel reports restores, given %s", async (_, addDevice, note) => {
  const line = `mount -t tmpfs none /sys/bus; (cd /sys/bus; ${addDevice}); mount --bind /dev/null /dev/kmsg; exec "$@"`;
  const { code, stdout } = await check([], ["unshare", "-rm", "sh", "-ec", line, "sh"]);
  expect([code, /^note +restores: .*/m.exec(stdout)?.[0]]).toEqual([0, expect.stringMatching(note)]);
});

test("a kernel that calls itself 2.6 and has every feature passes", async () => {
  const old = ["setarch", "--uname-2.6"];
  expect((await startCommand([...old, "uname", "-r"]).result).stdout).toMatch(/^2\.6\./);
  const { code, stdout } = await check([], old);
  expect(code).toBe(0);
  for (const name of ["pidfds", "keeper", "shared memory", "file calls"])
    expect(stdout).toContain(`ok       ${name}\n`);
});

test.each(["", "/missing"])("a workspace on a read-only mount: %j", async (below) => {
  const dir = folderForTest();
  const mounted = ["unshare", "-rm", "sh", "-ec", 'mount -t tmpfs -o ro none "$0"; exec "$@"', dir];
  const { code, stdout } = await check(["--workspace", dir + below], mounted);
  expect([code, stdout]).toEqual([0, expect.stringMatching(/^missing +workspace: .*read-only file system/m)]);
});
