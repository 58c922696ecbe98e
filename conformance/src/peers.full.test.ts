// The scorecard's verdicts on other tools. A new failure here is more likely an unfair case than their fault.
import { expect, onTestFinished, test } from "vitest";
import { PEERS } from "../scripts/peers.ts";
import { formatSummary, runConformance } from "./index.ts";

test.for(PEERS)("$name", async ({ start, differences }) => {
  const { options, stop } = await start();
  onTestFinished(() => stop());
  const report = await runConformance({ ...options, knownFailures: Object.values(differences).flat() });
  expect(report.ok, formatSummary(report)).toBe(true);
  expect(report.counts.passed).toBeGreaterThan(30);
});
