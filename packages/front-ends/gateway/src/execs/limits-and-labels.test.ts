import { connect } from "@guestwire/client";
import { expect, test } from "vitest";
import { readEvents, sharedGateway } from "../../fixtures/gateway.ts";

const t = sharedGateway();
const post = (route, body, headers) => t.gateway.call("POST", `/v1/guests/box/${route}`, body, headers);
const limits = { rlimits: { nofile: { soft: 100, hard: 200 }, core: 0, fsize: null } };
const job = { argv: ["sh", "-c", "echo $(ulimit -Sn) $(ulimit -Hn) $(ulimit -Hc) $(ulimit -f)"], limits };
const PRINTED = "100 200 0 unlimited";

test("every way of running applies limits, and gives the guest the labels", async () => {
  const labels = { way: "every", name: "é" };
  expect((await post("exec", { ...job, labels })).body).toMatchObject({ stdout: `${PRINTED}\n`, labels });
  const streamed = await t.gateway.send("POST", "/v1/guests/box/exec/stream", { ...job, labels });
  expect((await readEvents(streamed).rest()).stdout).toBe(`${PRINTED}\n`);
  for (const terminal of [false, true]) {
    const id = await t.gateway.run({ ...job, labels, terminal });
    expect((await t.gateway.log(id)).stdout.trim()).toBe(PRINTED);
    expect(await t.gateway.record(id)).toMatchObject({ status: "exited", limits, labels });
  }
  const id = await t.gateway.run({ argv: ["cat"], stdin: true, labels: { way: "running" } });
  await using vm = await connect(t.agent.target);
  expect((await vm.executions.get(id)).labels).toEqual({ way: "running" });
  expect((await t.gateway.record(id)).limits).toEqual({});
});

test.each([
  [{ limits: { memoryBytes: 1 << 26 } }, "UNSUPPORTED"],
  [{ limits: { rlimits: { files: 1 } } }, "INVALID_ARGUMENT"],
  [{ limits: { rlimits: { nofile: { soft: null, hard: 9 } } } }, "INVALID_ARGUMENT"],
  [{ labels: { long: "x".repeat(300) } }, "INVALID_ARGUMENT"],
])("what the guest refuses starts nothing: %j", async (fields, code) => {
  const request = { argv: ["true"], ...fields };
  expect((await post("exec", request)).body).toMatchObject({ code });
  expect((await t.gateway.log(await t.gateway.run(request))).exit).toMatchObject({
    status: "failed",
    failure: { code },
  });
});

test.each([{ limits: { memory: 1 } }, { limits: { pids: 2 ** 40 } }, { labels: { a: 1 } }, { labels: { "": "a" } }])(
  "%j is refused",
  async (fields) => expect((await post("execs", { argv: ["true"], ...fields })).status).toBe(400),
);

test("records are found by label, and only a declared secret is masked in one", async () => {
  const run = (labels) =>
    t.gateway.run({ argv: ["true"], labels, env: { JOB: "job-1234" }, secretEnv: { TOKEN: "hunter2" } });
  const both = await run({ name: "job-1234", 'a."b': "x=y" });
  const one = await run({ name: "job-1234", hunter2: "is hunter2" });
  const found = async (...labels) => {
    const query = new URLSearchParams(labels.map((label) => ["label", label]));
    return (await t.gateway.call("GET", `/v1/execs?${query}`)).body.execs?.map(({ id }) => id);
  };
  expect(await found("name=job-1234")).toEqual([one, both]);
  expect(await found("name=job-1234", 'a."b=x=y')).toEqual([both]);
  expect([await found("name="), await found("name")]).toEqual([[], undefined]);
  expect(await t.gateway.record(one)).toMatchObject({ labels: { "*******": "is *******" }, masked: true });
  const { body } = await post("exec", { argv: ["true"], labels: { a: "hunter2" }, secretEnv: { TOKEN: "hunter2" } });
  expect(body).toMatchObject({ labels: { a: "*******" }, masked: true });
});

test("an Idempotency-Key covers limits and labels, in any order", async () => {
  const start = (labels, rlimits) =>
    post("execs", { argv: ["true"], labels, limits: { rlimits } }, { "idempotency-key": "key" });
  const first = await start({ a: "1", b: "2" }, { core: 0, nofile: 99 });
  expect((await start({ b: "2", a: "1" }, { nofile: 99, core: 0 })).body.id).toBe(first.body.id);
  expect((await start({ a: "1" }, { core: 0, nofile: 99 })).status).toBe(409);
  expect((await start({ a: "1", b: "2" }, { core: 0 })).status).toBe(409);
});
