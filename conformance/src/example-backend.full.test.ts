import { spawn } from "node:child_process";
import { startExampleBackend } from "@guestwire/testing/peers";
import { expect, onTestFinished, test } from "vitest";
import { formatSummary, runConformance } from "./index.ts";

const timeout = 1_200_000;

async function expectToPass(args: string[]): Promise<void> {
  const backend = await startExampleBackend({ args });
  onTestFinished(() => backend.stop());
  const report = await runConformance({ backend: { target: backend.target }, exclusive: true, profile: "core" });
  expect(report.ok, formatSummary(report)).toBe(true);
}

test("the example backend passes with the least limits that its profile allows", { timeout }, async () => {
  await expectToPass(["-least-limits"]);
});

test.for([1, 2, 3, 4, 5, 6, 7, 8, 9, 10])(
  "with a core kept busy, the example backend passes run %i",
  { timeout },
  async () => {
    const busy = spawn("sh", ["-c", "while :; do :; done"], { stdio: "ignore" });
    onTestFinished(() => void busy.kill("SIGKILL"));
    await expectToPass([]);
  },
);
