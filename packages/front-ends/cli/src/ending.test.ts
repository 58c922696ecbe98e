// Tests how the CLI reports endings that are slow or impossible to get from a real agent. A proxy forges them in the
// agent's records.
import { runCli } from "@guestwire/testing";
import { agentForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { clientOfForgedBackend } from "../../../../conformance/src/client/forging.ts";
import { startCallProxy } from "../../../../conformance/src/client/proxy/index.ts";

async function cliWithEnding(changes) {
  const proxy = await startCallProxy((await agentForTest()).target, {});
  onTestFinished(() => proxy.close());
  const record = (each) => void (each.finishedAt && Object.assign(each, changes));
  await clientOfForgedBackend({ proxy: async () => proxy, client: async () => undefined } as never, { record });
  return (...args) => runCli(args, { env: { GUESTWIRE_TARGET: proxy.target } });
}

test("a stuck filter that the agent gave up on makes every verb exit with 125, after the output that there is", async () => {
  const cli = await cliWithEnding({ truncated: true, outputLeftOpen: true });
  const stuck = { code: 125, stderr: expect.stringContaining("that output is missing") };
  expect(await cli("exec", "--id", "job", "echo", "part")).toEqual({ ...stuck, stdout: "part\n" });
  for (const verb of ["logs", "attach", "wait"]) expect(await cli(verb, "job"), verb).toMatchObject(stuck);
});

test.each(["status", "cause"])("a %s from a newer agent is never taken for success", async (field) => {
  const cli = await cliWithEnding({ [field]: 99 });
  const unknown = { code: 125, stdout: "out\n", stderr: expect.stringContaining("a newer guestwire") };
  expect(await cli("exec", "--id", "job", "echo", "out")).toEqual(unknown);
  expect(await cli("attach", "job")).toEqual(unknown);
  const { code, stdout } = await cli("wait", "job", "--json");
  expect([code, JSON.parse(stdout)[field]]).toEqual([125, "unknown"]);
});
