// Runs the README's commands on a host whose only tools are BusyBox's, a compiler, Node and QEMU.
// In a mount namespace, BusyBox also takes the place of /bin/sh and /usr/bin/env.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { findProgram, unpackPackages } from "@guestwire/image";
import { type CliResult, runCli, startCommand } from "@guestwire/testing";
import { afterAll, beforeAll, expect, test } from "vitest";
import { copyCheckout } from "./copy-checkout.ts";
import { outsideThisRun } from "./outside-this-run.ts";

const scratch = mkdtempSync(join(tmpdir(), "guestwire-busybox-"));
const [bin, clone] = [join(scratch, "bin"), join(scratch, "clone")];
let busybox: string;
afterAll(() => rmSync(scratch, { recursive: true }));

beforeAll(async () => {
  // Fetching a guest's kernel needs apt, which the BusyBox host lacks. So a guest is booted here first, to fill the cache.
  expect((await runCli(["vm", "run", "--", "true"], { input: "" })).code).toBe(0);
  busybox = join(await unpackPackages(["busybox-static"]), "bin/busybox");
  mkdirSync(bin);
  for (const name of execFileSync(busybox, ["--list"], { encoding: "utf8" }).trim().split("\n")) {
    symlinkSync(busybox, join(bin, name));
  }
  for (const name of ["node", "npm", "cc", "as", "ld", "qemu-system-x86_64", "qemu-system-aarch64"]) {
    const path = findProgram(name);
    if (path) symlinkSync(path, join(bin, name));
  }
  copyCheckout(clone);
});

function onHost(...command: string[]): Promise<CliResult> {
  const replace = 'mount --bind "$0" /usr/bin/env; mount --bind "$0" /bin/sh; exec "$@"';
  const env = [...outsideThisRun(), `PATH=${bin}`];
  return startCommand(["unshare", "-rm", "sh", "-ec", replace, busybox, ...env, ...command], { cwd: clone, input: "" })
    .result;
}

test("the host refuses env -S", async () => {
  expect(await onHost("/usr/bin/env", "-S", "true")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("BusyBox"),
  });
});

test("npm start sets up a fresh clone, and runs a command here and in a guest", async () => {
  const here = await onHost("npm", "start", "--", "exec", "--target", "local:", "--", "uname", "-s");
  expect(here).toMatchObject({ code: 0, stdout: "Linux\n" });
  const guest = await onHost("npm", "start", "--", "vm", "run", "--", "uname", "-r");
  expect(guest).toMatchObject({ code: 0, stdout: expect.stringContaining("cloud") });
});

test("the CLI and the agent start by their #! lines, and Node does not take --env-file for its own", async () => {
  writeFileSync(join(clone, "guest.env"), "NODE_OPTIONS=--require=/no/such\n");
  const show = ["--", "sh", "-c", 'echo "$NODE_OPTIONS" "$0"', "two  words"];
  const agent = "command:dist/guestwire-agent.cjs --listen stdio: --workspace . --env-file guest.env";
  for (const flags of [
    ["--target", "local:", "--env-file", "guest.env"],
    ["--target", agent],
  ]) {
    expect(await onHost("dist/guestwire.cjs", "exec", ...flags, ...show)).toMatchObject({
      code: 0,
      stdout: "--require=/no/such two  words\n",
    });
  }
});

test("where there is apk, set-up names Alpine's packages for what the tests lack", async () => {
  symlinkSync(busybox, join(bin, "apk"));
  const { code, stderr } = await onHost("npm", "test");
  expect([code, stderr]).toEqual([125, expect.stringMatching(/apk add .*coreutils .*perl python3 .*util-linux/)]);
});
