import { startAgent } from "@guestwire/testing";
import { expect, onTestFinished, test } from "vitest";
import { formatSummary, runConformance } from "./index.ts";

// Frames are what the agent's own clients speak, and Connect over HTTP/2 is what every backend must. A run mostly waits.
for (const protocol of ["frames", "connect"] as const) {
  const title = `the agent passes every case that it declares, by ${protocol}`;
  test.concurrent(title, { timeout: 1_200_000 }, async ({ expect, onTestFinished }) => {
    const token = "the-token";
    const agent = await startAgent({ env: { GUESTWIRE_AGENT_TOKEN: token } });
    onTestFinished(() => agent.stop());
    const backend = { target: agent.target, token, wire: { protocol } };
    const report = await runConformance({ backend, exclusive: true });
    expect(report.ok, formatSummary(report)).toBe(true);
  });
}

test("with small limits, the agent passes the cases that must outlast them", async () => {
  const agent = await startAgent({ args: ["--max-finished", "64", "--id-memory-ms", "1000"] });
  onTestFinished(() => agent.stop());
  // That one needs the default id_memory_ms, and runs above.
  const skip = ["remembering/signal-among-many"];
  const select = ["remembering", "limits/max-finished"];
  const report = await runConformance({
    backend: { target: agent.target, wire: { protocol: "frames" as const } },
    select,
    skip,
    exclusive: true,
  });
  expect(
    report.results.filter(({ verdict }) => verdict !== "passed"),
    formatSummary(report),
  ).toEqual([]);
});
