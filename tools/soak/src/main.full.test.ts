import { expect, test } from "vitest";
import { runSoak } from "../fixtures/run.ts";

test("a soak in a guest leaves no cgroup and no script behind", { timeout: 1_800_000 }, async () => {
  const report = await runSoak("--vm", "--count", "600", "--concurrency", "20");
  expect(report).toMatch(/the agent's cgroups +[12] +[12]\n/);
  expect(report).toMatch(/the agent's scripts +0 +0\n/);
});
