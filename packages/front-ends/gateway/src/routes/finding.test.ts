import { expect, test } from "vitest";
import { sh, sharedGateway } from "../../fixtures/gateway.ts";

const t = sharedGateway();
const find = async (query) =>
  (await t.gateway.call("GET", `/v1/execs?${new URLSearchParams(query)}`)).body.execs.map(({ id }) => id);
const counts = async () => (await t.gateway.call("GET", "/v1/counts")).body.counts;

test("executions are found and counted by outcome", async () => {
  const requests = [
    { argv: ["true"] },
    { argv: sh("exit 3") },
    { argv: sh("kill -9 $$") },
    { argv: ["no-such-program"] },
    { argv: ["sleep", "600"], timeoutMs: 1 },
    { argv: ["sleep", "600"] },
    { argv: ["sleep", "600"] },
  ];
  const ids = [];
  for (const request of requests) ids.push(await t.gateway.run(request));
  await t.gateway.call("POST", `/v1/execs/${ids[5]}/cancel`);
  await expect.poll(counts).toEqual([{ guest: "box", succeeded: 1, failed: 4, cancelled: 1, running: 1 }]);
  expect(await find({ outcome: "succeeded" })).toEqual([ids[0]]);
  expect(await find({ outcome: "failed", guest: "box" })).toEqual(ids.slice(1, 5).reverse());
  expect(await find({ outcome: "cancelled" })).toEqual([ids[5]]);
  expect(await find({ outcome: "running" })).toEqual([ids[6]]);
  expect([await find({ exitCode: 3 }), await find({ exitCode: 0 })]).toEqual([[ids[1]], [ids[0]]]);
  await t.gateway.call("DELETE", `/v1/execs/${ids[1]}`);
  expect(await counts()).toMatchObject([{ failed: 3 }]);
});

test("a search for a command takes its text as text, in any case, and cannot probe for a secret", async () => {
  const odd = await t.gateway.run({ argv: ["echo", "100%_Ärger", 'it\'s "so" \\'] });
  const secret = await t.gateway.run({ command: "echo hunter2!", secretEnv: { KEY: "hunter2!" } });
  for (const command of ["%", "_", "äRGER", 'Ärger it\'s "so" \\', String.raw`'it'\''s`]) {
    expect(await find({ command }), command).toEqual([odd]);
  }
  for (const command of ["e%o", "' OR 1=1 --", "hunter", "\0"]) expect(await find({ command }), command).toEqual([]);
  expect(await find({ command: "echo ****" })).toEqual([secret]);
});
