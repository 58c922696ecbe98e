import { execFileSync } from "node:child_process";
import { closeSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { startAgent } from "@guestwire/testing";
import { expect, onTestFinished, test } from "vitest";
import { launchGateway, readEvents, sh } from "../fixtures/gateway.ts";

const MiB = 1 << 20;
const [AGENTS, STREAMS, BYTES] = [100, 10, MiB];

test("100 agents with 10 streams each are served in bounded memory", { timeout: 1_800_000 }, async () => {
  const agents = [];
  onTestFinished(() => Promise.all(agents.map((agent) => agent.stop())).then(() => {}), 600_000);
  while (agents.length < AGENTS) agents.push(...(await Promise.all([startAgent(), startAgent()])));
  const guests = agents.flatMap(({ target }, index) => ["--guest", `g${index}=${target}`]);
  const gateway = await launchGateway(guests);
  onTestFinished(gateway.stop, 600_000);

  // Every program blocks on its guest's FIFO `gate`, so that all 1,000 write at once. Nobody reads until all have
  // ended.
  const request = { argv: sh(`: <gate; yes 0123456789abcde | head -c ${BYTES}`), timeoutMs: 1_800_000 };
  const gates = agents.map(({ workspace }) => join(workspace, "gate"));
  execFileSync("mkfifo", gates);
  const streams = [];
  for (let index = 0; index < AGENTS; index++) {
    const open = async () => {
      const id = await gateway.run(request, `g${index}`);
      return { id, response: await gateway.send("GET", `/v1/execs/${id}/events`) };
    };
    streams.push(...(await Promise.all(Array.from({ length: STREAMS }, open))));
  }
  const metrics = async () => (await gateway.call("GET", "/metrics")).body;
  expect(await metrics()).toContain(`executions_active ${AGENTS * STREAMS}\n`);
  const opened = gates.map((gate) => openSync(gate, "r+"));
  onTestFinished(() => opened.forEach(closeSync));
  await expect.poll(metrics, { timeout: 1_200_000, interval: 1000 }).toContain("executions_active 0\n");

  const whole = "0123456789abcde\n".repeat(BYTES / 16);
  while (streams.length > 0) {
    const { stdout, exit } = await readEvents(streams.pop().response).rest();
    expect({ whole: stdout === whole, ...exit }).toMatchObject({ whole: true, exitCode: 0, truncated: false });
  }
  const peak = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${gateway.cli.process.pid}/status`, "utf8"))[1]) << 10;
  console.log(`the gateway's peak was ${Math.round(peak / MiB)} MiB`);
  expect(peak).toBeLessThan((AGENTS * STREAMS * BYTES) / 2);
});
