import { readFileSync } from "node:fs";
import { createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { builtFile } from "@guestwire/linux";
import { ProcessService, SystemService } from "@guestwire/protocol";
import { agentForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";

/** Draws in one corner, under a heading that is never drawn again. */
const redraws = (bytes) =>
  `printf '\\033[?1049hheading'; yes "$(printf '\\033[3;1H%0300d' 0)" | head -c ${bytes}; printf '\\033[9;1Hdone'; read x`;

async function setUp(args = []) {
  const agent = await agentForTest({ args });
  const nodeOptions = { socketPath: agent.socketPath };
  const transport = createConnectTransport({ baseUrl: "http://agent", httpVersion: "1.1", nodeOptions });
  const [processes, system] = [ProcessService, SystemService].map((service) => createClient(service, transport));
  const spawn = (id, script) =>
    processes.spawn({ id, command: "sh", args: ["-c", script], terminal: {}, retainBytes: 0n });
  const printed = (id, bytes) =>
    expect
      .poll(async () => (await processes.get({ id })).record.outputBytes, { timeout: 100_000 })
      .toBeGreaterThan(bytes);
  const drawing = async (id) => Buffer.from((await processes.getScreen({ id })).drawing).toString();
  const shows = (id, pattern) => expect.poll(() => drawing(id), { timeout: 100_000 }).toMatch(pattern);
  return { agent, processes, system, spawn, printed, shows };
}

test("the emulator is no part of the code that every agent loads", () => {
  expect(readFileSync(builtFile("guestwire-agent-emulator.cjs"), "utf8")).toContain("registerCsiHandler");
  expect(readFileSync(builtFile("guestwire-agent-code.cjs"), "utf8")).not.toContain("registerCsiHandler");
});

test("screens survive a budget too small for their logs, and give all their memory back", {
  timeout: 240_000,
}, async () => {
  const { processes, system, spawn, printed, shows } = await setUp(["--memory-budget-bytes", `${4 * 1024 * 1024}`]);
  const used = async () => Number((await system.stats({})).agent.budgetUsedBytes);
  const before = await used();
  const ids = ["a", "b", "c"];
  for (const id of ids) await spawn(id, redraws(1_500_000));
  for (const id of ids) await printed(id, 1_500_000);
  for (const id of ids) await shows(id, /heading.*done/s);
  for (const id of ids) await processes.cancel({ id }).then(() => processes.release({ id }));
  await expect.poll(used).toBeLessThan(before + 128 * 1024);
});

test("a screen survives kills of the serving process in mid-output", { timeout: 240_000 }, async () => {
  const { agent, spawn, printed, shows } = await setUp();
  await spawn("a", redraws(6_000_000));
  for (const bytes of [2_100_000, 4_200_000]) {
    await printed("a", bytes);
    await agent.crash();
  }
  await shows("a", /heading.*done/s);
});
