import { startExampleBackend } from "@guestwire/testing/peers";
import { expect, onTestFinished, test } from "vitest";
import { formatSummary, runConformance } from "./index.ts";

test("the example backend passes every case that it declares", { timeout: 1_200_000 }, async () => {
  const token = "the-token";
  const backend = await startExampleBackend({ token });
  onTestFinished(() => backend.stop());
  const report = await runConformance({ backend: { target: backend.target, token }, exclusive: true, profile: "core" });
  expect(report.ok, formatSummary(report)).toBe(true);
});
