// The scorecard's verdicts on other tools. A new failure here is more likely an unfair case than their fault.
import { startOpenSsh, startQemuGuestAgent } from "@guestwire/testing/peers";
import { expect, onTestFinished, test } from "vitest";
import { formatSummary, runConformance } from "./index.ts";

/** Both wait for the end of the output, and so for a child that the program left running. */
const knownFailures = ["children/holding-the-pipe"];

async function judge(backend) {
  const report = await runConformance({ backend, knownFailures });
  expect(report.ok, formatSummary(report)).toBe(true);
  expect(report.counts.passed).toBeGreaterThan(30);
}

test("OpenSSH", async () => {
  const ssh = await startOpenSsh();
  onTestFinished(() => ssh.stop());
  await judge({ viaShell: ssh.prefix });
});

test("qemu-guest-agent", async () => {
  const qga = await startQemuGuestAgent();
  onTestFinished(() => qga.stop());
  await judge({ qga: qga.socketPath });
});
