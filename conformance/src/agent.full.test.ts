import { spawn } from "node:child_process";
import { startAgent } from "@guestwire/testing";
import { expect, onTestFinished, test } from "vitest";
import { formatSummary, runConformance } from "./index.ts";

const token = "the-token";

async function start() {
  const agent = await startAgent({ env: { GUESTWIRE_AGENT_TOKEN: token } });
  onTestFinished(() => agent.stop());
  return async (wire?) => {
    const report = await runConformance({ backend: { target: agent.target, token, wire }, exclusive: true });
    expect(report.ok, formatSummary(report)).toBe(true);
    return report.results.map(({ name, verdict }) => `${name} ${verdict}`);
  };
}

const wires = ["connect", "grpc", "grpc-web"].flatMap((protocol) =>
  ["binary", "json"].flatMap((encoding) =>
    (protocol === "grpc" ? ["2"] : ["2", "1.1"]).map((http) => ({ protocol, encoding, http })),
  ),
);

test.each(wires)("the agent passes by $protocol, $encoding, HTTP/$http", async (wire) => {
  await (await start())(wire);
});

test("ten runs on one agent agree, with a core kept busy", { timeout: 3_600_000 }, async () => {
  const run = await start();
  // It ends with its parent, however that ends.
  const busy = spawn("/bin/sh", ["-c", "while kill -0 $PPID; do :; done"], { stdio: "ignore" });
  onTestFinished(() => void busy.kill("SIGKILL"));
  const wire = { protocol: "frames" };
  const first = await run(wire);
  for (let round = 2; round <= 10; round++) expect(await run(wire), `run ${round}`).toEqual(first);
});
