import { startCli } from "@guestwire/testing";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { PATIENTLY } from "../test/guest.ts";
import { tracesOf } from "../test/traces.ts";

test.each([
  ["start", "SIGINT", []],
  ["run", "SIGTERM", ["--", "true"]],
] as const)("vm %s dies of a %s in mid-boot only once QEMU and its folder are gone", async (verb, signal, program) => {
  const TMPDIR = folderForTest();
  const cli = startCli(["vm", verb, "--accel", "tcg", ...program], { env: { TMPDIR } }).process;
  onTestFinished(() => void cli.kill("SIGKILL"));
  const ending = new Promise((resolve) => cli.once("exit", (_, diedOf) => resolve([diedOf, tracesOf(TMPDIR)])));
  await expect.poll(() => tracesOf(TMPDIR).join(), PATIENTLY).toMatch(/qemu-system/);
  cli.kill(signal);
  expect(await ending).toEqual([signal, []]);
});
