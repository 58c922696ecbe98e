import { GreetingSchema, OpenSchema } from "@guestwire/protocol";
import { startAgent, type TestAgent } from "@guestwire/testing";
import { afterAll, beforeAll, test } from "vitest";
import { CREDIT, DATA, END, frame, GREETING, OPEN, PING, RESET, UNKNOWN_TYPE } from "../frames/bytes.ts";
import { runConformance } from "../index.ts";
import { type Changes, editing, replacing, startFrameProxy } from "./frame-proxy.ts";

const faults: [name: string, caughtBy: string, changes: Changes][] = [
  ["ignores credit", "credit-a-byte-at-a-time", { up: editing(OPEN, OpenSchema, { credit: 1 << 30 }) }],
  ["never gives credit", "large-request", { down: replacing(CREDIT, []) }],
  ["ignores deadlines", "deadline", { up: editing(OPEN, OpenSchema, { timeoutMs: undefined }) }],
  ["takes more calls than it says", "max-calls", { down: editing(GREETING, GreetingSchema, { maxCalls: 4 }) }],
  ["answers no PING", "no-credit-holds-up-nothing-else", { up: replacing(PING, []) }],
  ["ignores RESET", "reset", { up: replacing(RESET, []) }],
  ["takes RESET for END", "exec-runs-only-when-whole", { up: replacing(RESET, [END]) }],
  ["gives up at an unknown frame", "ignored", { up: replacing(UNKNOWN_TYPE, [RESET]) }],
  [
    "takes an empty DATA for END",
    "cut-anywhere",
    { up: (type, call, payload) => (type === DATA && payload.length === 0 ? [frame(END, call)] : undefined) },
  ],
];

let agent: TestAgent;
beforeAll(async () => {
  agent = await startAgent();
});
afterAll(() => agent.stop());

for (const [name, caughtBy, changes] of faults) {
  test.concurrent(`a backend that ${name} fails frames/${caughtBy}`, async ({ expect, onTestFinished }) => {
    const judge = async (faulty, patience?) => {
      const proxy = await startFrameProxy(agent.target, () => faulty);
      onTestFinished(() => proxy.close());
      return (await runConformance({ backend: { target: proxy.target }, select: [`frames/${caughtBy}`], patience }))
        .results;
    };
    const [sound] = await judge({});
    expect(sound.verdict, `with no fault: ${sound.reason}`).toBe("passed");
    // Patience is fixed at 1. Some faults show only as a timeout, and the patience that is measured on a busy machine
    // would make that timeout long.
    expect(await judge(changes, 1)).toMatchObject([{ verdict: "failed" }]);
  });
}
