import { startAgent, type TestAgent } from "@guestwire/testing";
import { DRIVERS } from "@guestwire/testing/drivers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { formatSummary, runConformance, shellQuote } from "../index.ts";

const token = "the-token";
let agent: TestAgent;
let driver: string;

beforeAll(async () => {
  agent = await startAgent({ env: { GUESTWIRE_AGENT_TOKEN: token } });
  driver = (await DRIVERS.TypeScript(agent.dir)).map(shellQuote).join(" ");
});
afterAll(() => agent.stop());

const judge = (client, select) =>
  runConformance({ backend: { target: agent.target, token }, client, select, exclusive: true });

test("the TypeScript client passes every case", { timeout: 900_000 }, async () => {
  const report = await judge(driver);
  expect(report.ok, formatSummary(report)).toBe(true);
  const unsupported = report.results.filter(({ verdict }) => verdict !== "passed").map(({ name }) => name);
  // Only an agent that is root can act as another user.
  const needRoot = [
    "client/exec/user",
    "client/find/with-few-rights",
    "client/sync/in/read-only-as-a-user",
    "client/sync/out/unreadable-source",
  ];
  expect(unsupported).toEqual(process.getuid() === 0 ? [] : needRoot);
});

// Each fault of a client is simulated by editing the lines that pass to or from the real driver.
test.each([
  ["client/exec/signal-is-no-code", "answers", 's/{"signal":9,"name":"SIGKILL"}/{"code":137}/'],
  ["client/faults/lost-for-good", "answers", 's/"error":{"code":"UNAVAILABLE".*/"ok":{"code":0}}/'],
  ["client/faults/resume-after-cut", "requests", 's/"op":"connect"/&,"reconnectMs":0/'],
  ["client/stop/dispose", "requests", 's/"op":"dispose"/"op":"close"/'],
  ["client/attach/manual-acknowledgement", "requests", 's/"manualAck":true/"manualAck":false/'],
])("%s catches a faulty client", async (name, side, edit) => {
  const sed = `sed -u ${shellQuote(edit)}`;
  const report = await judge(side === "answers" ? `${driver} | ${sed}` : `${sed} | ${driver}`, [name]);
  expect(report.results).toMatchObject([{ name, verdict: "failed" }]);
});

test("an operation that a driver lacks is unsupported", async () => {
  const report = await judge(`sed -u 's/"op":"shell"/"op":"other"/' | ${driver}`, ["client/exec/shell"]);
  expect(report.results).toMatchObject([{ verdict: "unsupported", reason: 'the driver has no such "shell"' }]);
});
