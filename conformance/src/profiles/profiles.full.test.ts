import { connect } from "@guestwire/client";
import { startAgent } from "@guestwire/testing";
import { expect, onTestFinished, test } from "vitest";
import { startProxy } from "../broken/proxy.ts";
import { formatSummary, runConformance } from "../index.ts";
import { ONESHOT_RULES } from "./oneshot.ts";
import { startOneshotProxy } from "./oneshot-proxy.ts";

function stopLater(server) {
  onTestFinished(() => (server.stop ?? server.close)());
  return server;
}

test("a backend with Exec alone reaches exec/1, with a passed case for each of its rules", async () => {
  const token = "the-token";
  // The suite fills max_running only if that is small.
  const agent = stopLater(await startAgent({ env: { GUESTWIRE_AGENT_TOKEN: token }, args: ["--max-running", "96"] }));
  const { target } = stopLater(await startOneshotProxy(agent.target, token));
  const report = await runConformance({ backend: { target, token }, profile: "exec", exclusive: true });
  expect.soft(report.ok, formatSummary(report)).toBe(true);
  expect.soft(report.profile.reached).toBe("exec/1");
  const checked = report.results.flatMap(({ verdict, rules }) => (verdict === "passed" ? rules : []));
  // These bind only with a further capability, which the proxy does not declare.
  const optional = ["1.6", "1.7", "1.8"];
  expect(ONESHOT_RULES.filter((rule) => !checked.includes(rule))).toEqual(optional);
});

test("a fault in such a backend is caught", async () => {
  const agent = stopLater(await startAgent());
  const start = (request) => {
    request.mergeStderr = false;
  };
  const faulty = stopLater(await startProxy(agent.target, { start }));
  const { target } = stopLater(await startOneshotProxy(faulty.target));
  const { results, profile } = await runConformance({ backend: { target }, select: ["output"] });
  expect(results.filter(({ verdict }) => verdict === "failed").flatMap(({ rules }) => rules)).toContain("8.2");
  expect(profile).toMatchObject({ reached: null, declared: "exec/1" });
});

test("the client runs a command on such a backend", async () => {
  const agent = stopLater(await startAgent());
  const { target } = stopLater(await startOneshotProxy(agent.target));
  const vm = stopLater(await connect(target));
  expect(await vm.exec({ command: "echo", args: ["hi"] })).toMatchObject({
    exit: { code: 0 },
    stdout: new TextEncoder().encode("hi\n"),
  });
});

// Only root can declare "user".
test.runIf(process.getuid() === 0)(
  "with the memory budget of a 256 MiB guest, the agent reaches full/1",
  { timeout: 1_800_000 },
  async () => {
    const agent = stopLater(await startAgent({ args: ["--memory-budget-bytes", String(48 << 20)] }));
    const report = await runConformance({ backend: { target: agent.target }, profile: "full", exclusive: true });
    expect(report.ok, formatSummary(report)).toBe(true);
  },
);
