import { startAgent, type TestAgent } from "@guestwire/testing";
import { afterAll, beforeAll, expect, test } from "vitest";
import { runConformance } from "../index.ts";
import { endingFaults } from "./ending.ts";
import { outlivingFaults } from "./outliving.ts";
import { startProxy } from "./proxy.ts";
import { startingFaults } from "./starting.ts";
import { streamingFaults } from "./streaming.ts";

const faults = [...startingFaults, ...endingFaults, ...streamingFaults];

let agent: TestAgent;
beforeAll(async () => {
  agent = await startAgent();
});
afterAll(() => agent.stop());

async function judge(tampering, options, { target } = agent) {
  const proxy = await startProxy(target, tampering);
  try {
    return (await runConformance({ backend: { target: proxy.target }, ...options })).results;
  } finally {
    await proxy.close();
  }
}

test("the cases pass through a proxy with no fault, so each failure below is its fault's", {
  timeout: 600_000,
}, async () => {
  const select = [...new Set(faults.map(({ caughtBy }) => caughtBy))];
  const results = await judge({}, { select });
  expect(results.filter(({ verdict }) => verdict !== "passed")).toEqual([]);
  expect(results).toHaveLength(select.length);
});

// Patience is fixed at 1. Some faults show only as a timeout, and the patience that is measured on a busy machine would
// make that timeout long.
for (const fault of faults) {
  test.concurrent(`a backend that ${fault.name} fails ${fault.caughtBy}`, async ({ expect }) => {
    const results = await judge(fault, { select: [fault.caughtBy], patience: 1 });
    expect(results).toMatchObject([{ name: fault.caughtBy, verdict: "failed" }]);
  });
}

for (const fault of outlivingFaults) {
  test.concurrent(`a backend that ${fault.name} fails ${fault.caughtBy}`, async ({ expect, onTestFinished }) => {
    const own = await startAgent();
    onTestFinished(() => own.stop());
    const options = { select: [fault.caughtBy], exclusive: true };
    expect(await judge(fault, options, own)).toMatchObject([{ name: fault.caughtBy, verdict: "failed" }]);
    expect(await judge({}, options, own), "with no fault").toMatchObject([{ verdict: "passed" }]);
  });
}
