import { join } from "node:path";
import { startCommand } from "@guestwire/testing";
import { expect, test } from "vitest";

async function findings(check) {
  const script = join(import.meta.dirname, "../../../test/launch-checks.ts");
  const node = [process.execPath, "--expose-gc", "--import", import.meta.resolve("tsx")];
  const { code, stdout, stderr } = await startCommand([...node, script, check]).result;
  expect([code, stderr]).toEqual([0, ""]);
  return JSON.parse(stdout);
}

test("what a launch returns holds no part of the request", async () => {
  expect(await findings("holds")).toEqual({ heldParts: 0, started: true });
});

test("beside a daemon, neither an exit nor a look at a small tree goes through every process", async () => {
  const { scans, ...rest } = await findings("scans");
  expect(rest).toEqual({ members: ["0 and 1"], killed: 1 });
  // A few scans are allowed, because pids may wrap around during the test. Executions that run at that moment do need a
  // scan.
  expect(scans).toBeLessThan(10);
});
