import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { runCli, startCli } from "@guestwire/testing";
import { afterEach, beforeEach, expect, test } from "vitest";
import { PATIENTLY } from "../test/guest.ts";
import { tracesOf } from "../test/traces.ts";

let scratch: string;
let env: { TMPDIR: string };
beforeEach(() => {
  scratch = mkdtempSync(join(tmpdir(), "guestwire-test-"));
  env = { TMPDIR: join(scratch, "a, b") };
  mkdirSync(env.TMPDIR);
});
afterEach(() => rmSync(scratch, { recursive: true }));

const leftBehind = () => tracesOf(env.TMPDIR, scratch);

test("vm run behaves as the program would, in a guest of the size asked for, and leaves nothing", async () => {
  const program = "cat; nproc; grep -o 'note=a b' /proc/cmdline; echo $A; pwd; grep MemTotal /proc/meminfo >&2; exit 7";
  const guest = ["--memory", "700M", "--cpus", "2", "--kernel-arg", "note=a b", "--agent-arg=--workspace=/tmp/w s"];
  const args = ["vm", "run", ...guest, "-i", "--env", "A=b", "--", "sh", "-c", program];
  const { code, stdout, stderr } = await runCli(args, { env, input: "in\n" });
  expect({ code, stdout }, stderr).toEqual({ code: 7, stdout: "in\n2\nnote=a b\nb\n/tmp/w s\n" });
  expect(stderr).toMatch(/MemTotal: +6\d{5} kB\n$/);
  await expect.poll(leftBehind).toEqual([]);
});

test("vm start prints a target that works, and SIGKILL leaves nothing", async () => {
  // This sets the agent's token on the kernel's command line. The kernel passes each word of the form NAME=VALUE to
  // init as a variable, and init passes it on to the agent.
  const tokenFile = join(scratch, "token");
  writeFileSync(tokenFile, "secret");
  const flags = ["--kernel-arg", "GUESTWIRE_AGENT_TOKEN=secret", "--token-file", tokenFile];
  const started = startCli(["vm", "start", ...flags], { env });
  try {
    await Promise.race([started.result, new Promise((resolve) => started.process.stdout.once("data", resolve))]);
    expect(started.stdout, started.stderr).toMatch(/^hvsock:.*\n$/);
    const exec = (...more) => runCli(["exec", "--target", started.stdout.trim(), ...more, "--", "hostname"]);
    expect(await exec("--token-file", tokenFile)).toMatchObject({ stdout: "guestwire\n" });
    expect(await exec()).toMatchObject({ code: 125, stderr: expect.stringContaining("token") });
    expect(leftBehind().join()).toMatch(/qemu-system/);
  } finally {
    started.process.kill("SIGKILL");
  }
  await expect.poll(leftBehind, PATIENTLY).toEqual([]);
});

test("a guest that cannot boot shows the end of its console", async () => {
  const disk = join(scratch, "blank.img");
  writeFileSync(disk, Buffer.alloc(1 << 20));
  const { code, stderr } = await runCli(["vm", "run", "--rootfs", disk, "--", "true"], { env });
  expect(code).toBe(125);
  expect(stderr).toMatch(/did not boot: it powered off\nThe end of its console:[\s\S]*cannot mount \/dev\/vda/);
  await expect.poll(leftBehind).toEqual([]);
});

test("a boot that takes too long is ended", async () => {
  const { code, stderr } = await runCli(["vm", "run", "--boot-timeout", "50ms", "--", "true"], { env });
  expect({ code, stderr }).toEqual({ code: 125, stderr: expect.stringContaining("did not answer within 50 ms") });
  await expect.poll(leftBehind).toEqual([]);
});

test("QEMU's own complaint is shown", async () => {
  const kernel = join(scratch, "not-a-kernel");
  writeFileSync(kernel, "text");
  const { code, stderr } = await runCli(["vm", "run", "--kernel", kernel, "--", "true"], { env });
  expect({ code, stderr }).toEqual({
    code: 125,
    stderr: expect.stringMatching(/QEMU or its vsock daemon failed[\s\S]*qemu/),
  });
  await expect.poll(leftBehind).toEqual([]);
});

test("too little memory for the default guest is refused, with the amount that it needs", async () => {
  const { code, stderr } = await runCli(["vm", "run", "--memory", "128M", "--", "true"], { env });
  expect({ code, stderr }).toEqual({ code: 125, stderr: expect.stringMatching(/memory is 128 MiB.*give it \d+ MiB/) });
});
