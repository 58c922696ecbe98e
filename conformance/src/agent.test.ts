import { startAgent } from "@guestwire/testing";
import { expect, onTestFinished, test } from "vitest";
import { formatSummary, runConformance } from "./index.ts";

// This runs in frames, which the agent's own clients use. The gateway's tests run part of the suite over HTTP/2, and
// the full tier runs all of it in every wire format.
test("the agent passes every case that it declares", { timeout: 1_200_000 }, async () => {
  const token = "the-token";
  const agent = await startAgent({ env: { GUESTWIRE_AGENT_TOKEN: token } });
  onTestFinished(() => agent.stop());
  const backend = { target: agent.target, token, wire: { protocol: "frames" as const } };
  const report = await runConformance({ backend, exclusive: true });
  expect(report.ok, formatSummary(report)).toBe(true);
});

const smallLimits = [
  ...["--max-finished", "64", "--id-memory-ms", "1000"],
  ...["--max-running", "16", "--max-message-bytes", "2097152", "--max-exec-stdin-bytes", "1048576"],
];

test("with small limits, the agent passes the cases that must outlast them", async () => {
  const agent = await startAgent({ args: smallLimits });
  onTestFinished(() => agent.stop());
  // The first of these cases needs the default id_memory_ms, so only the test above runs it. The second is slow.
  const skip = ["remembering/signal-among-many", "remembering/chosen-ids-outlast-id-memory"];
  const select = ["remembering", "limits/max-finished*", "limits/max-running*", "limits/max-message-bytes"];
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
