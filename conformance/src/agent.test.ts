import { startAgent } from "@guestwire/testing";
import { expect, onTestFinished, test } from "vitest";
import { formatSummary, runConformance } from "./index.ts";

// Frames are what the agent's own clients speak. The gateway's tests run the suite over HTTP/2, and the full tier in every format.
test("the agent passes every case that it declares", { timeout: 1_200_000 }, async () => {
  const token = "the-token";
  const agent = await startAgent({ env: { GUESTWIRE_AGENT_TOKEN: token } });
  onTestFinished(() => agent.stop());
  const backend = { target: agent.target, token, wire: { protocol: "frames" as const } };
  const report = await runConformance({ backend, exclusive: true });
  expect(report.ok, formatSummary(report)).toBe(true);
});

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
