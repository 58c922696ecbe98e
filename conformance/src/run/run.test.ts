import { existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startAgent, type TestAgent } from "@guestwire/testing";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { BackendError } from "../backend/backend.ts";
import { startProxy } from "../broken/proxy.ts";
import { formatSummary, runConformance, SetupError } from "../index.ts";
import { startRelay } from "../relay/index.ts";

let agent: TestAgent;
beforeAll(async () => {
  agent = await startAgent();
});
afterAll(() => agent.stop());

const named = (name, run, more = {}) => ({ name, rules: ["1.1"], run, ...more });
const passes = (name) => named(name, async (t) => t.equal("stdout", await t.run("echo hi"), "hi\n"));
const fails = (name) => named(name, async (t) => t.bytes("stdout", (await t.exec(t.sh("printf ab"))).stdout, "abc"));
const judge = (cases, options = {}) => runConformance({ backend: { target: agent.target }, cases, ...options });
const verdicts = (report) => Object.fromEntries(report.results.map(({ name, verdict }) => [name, verdict]));

function folder() {
  const dir = mkdtempSync(join(tmpdir(), "guestwire-test-"));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

test("a failure has what was wanted, what came, and its own command", async () => {
  const report = await judge([passes("a/good"), fails("a/bad")], { rerun: "guestwire conformance" });
  expect(report).toMatchObject({ ok: false, counts: { passed: 1, failed: 1 } });
  expect(report.results[1]).toMatchObject({
    failure: { what: "stdout", wanted: "'abc'", actual: "'ab'" },
    rerun: "guestwire conformance a/bad",
  });
});

test("what a backend does not declare is unsupported, and does not run", async () => {
  const report = await judge([named("a/x", () => expect.unreachable(), { needs: ["shutdown"] })]);
  expect(report.results).toMatchObject([{ verdict: "unsupported", reason: 'does not declare "shutdown"' }]);
  expect(report).toMatchObject({ ok: true, counts: { passed: 0 } });
});

test("a known failure must fail", async () => {
  const cases = [fails("a/bad"), passes("b/mended")];
  expect(await judge(cases, { knownFailures: ["a/*"] })).toMatchObject({ ok: true, counts: { "known-failure": 1 } });
  const report = await judge(cases, { knownFailures: ["a/*", "b/mended"] });
  expect([report.ok, verdicts(report)]).toEqual([false, { "a/bad": "known-failure", "b/mended": "unexpected-pass" }]);
});

test("globs select and skip, and one that matches nothing is an error", async () => {
  const cases = ["a/one", "a/two", "ab/one", "c/d/one"].map(passes);
  const report = await judge(cases, { select: ["a", "c/**"], skip: ["*/two"] });
  expect(Object.keys(verdicts(report))).toEqual(["a/one", "c/d/one"]);
  for (const option of ["select", "skip", "knownFailures"]) {
    await expect(judge(cases, { [option]: ["a/tree"] })).rejects.toThrow(/"a\/tree" matches no case/);
  }
});

test("an exclusive case runs alone, and only on request", async () => {
  let running = 0;
  const counted = (name, exclusive) =>
    named(
      name,
      async (t) => {
        running++;
        await t.run(":");
        if (exclusive) t.equal("cases under way", running, 1);
        running--;
      },
      { exclusive },
    );
  const cases = [counted("a/1", true), counted("a/2", false), counted("a/3", true), counted("a/4", false)];
  expect((await judge(cases)).counts).toMatchObject({ passed: 2, skipped: 2 });
  expect((await judge(cases, { exclusive: true })).counts).toMatchObject({ passed: 4 });
});

test("a slow case runs only on request, and one of a later revision not at all", async () => {
  const cases = [
    { ...passes("a/slow"), slow: true },
    { ...passes("a/later"), revision: 1000 },
    { ...passes("a/earlier"), revision: 1 },
  ];
  expect(verdicts(await judge(cases))).toEqual({
    "a/slow": "skipped",
    "a/later": "unsupported",
    "a/earlier": "passed",
  });
  expect(verdicts(await judge(cases, { slow: true }))["a/slow"]).toBe("passed");
});

test("bail ends the cases under way at the first failure, and cleans up", async () => {
  const scratch = folder();
  const cases = [named("a/long", (t) => t.run("sleep 600")), fails("a/known"), fails("a/bad"), passes("a/after")];
  const report = await judge(cases, { bail: true, jobs: 2, scratch, knownFailures: ["a/known"] });
  expect(Object.values(verdicts(report))).toEqual(["skipped", "known-failure", "failed", "skipped"]);
  expect(readdirSync(scratch)).toEqual([]);
});

test("a repeated case fails if any run does, and says how often", async () => {
  let run = 0;
  const sometimes = named("a/sometimes", async (t) => t.ok(`run ${++run}`, run % 2 === 1));
  const report = await judge([sometimes, passes("a/always")], { repeat: 5 });
  expect(report.results).toMatchObject([
    { verdict: "failed", runs: { total: 5, failed: 2 }, failure: { what: "run 2" } },
    { verdict: "passed", runs: { total: 5, failed: 0 } },
  ]);
  expect(formatSummary(report)).toMatch(/^failed 2 of 5: a\/sometimes\n/);
});

test("a case that fails for lack of room beside others is judged alone, and no other gets a second run", async () => {
  const runs = {};
  const refused = (name, code, times) =>
    named(name, async () => {
      runs[name] = (runs[name] ?? 0) + 1;
      if (runs[name] <= times) throw new BackendError("no", code);
    });
  const cases = [
    refused("a/once", "EXPIRED", 1),
    refused("a/always", "QUOTA_EXCEEDED", 9),
    refused("a/other", "INTERNAL", 1),
  ];
  expect((await judge(cases)).results).toMatchObject([
    { verdict: "passed", crowdedOut: expect.stringContaining("EXPIRED") },
    { verdict: "failed" },
    { verdict: "failed" },
  ]);
  expect(runs).toEqual({ "a/once": 2, "a/always": 2, "a/other": 1 });
});

test("an idle case takes no other's place", async () => {
  let [begun, release] = [0, () => {}];
  const allBegun = new Promise<void>((resolve) => {
    release = resolve;
  });
  const meet = async (t) => {
    if (++begun === 3) release();
    await t.within("the other cases", allBegun);
  };
  const cases = [named("a/1", meet, { idle: true }), named("a/2", meet), named("a/3", meet)];
  expect((await judge(cases, { jobs: 2 })).counts.passed).toBe(3);
});

test("on a backend that ignores cwd, a case's script does not run", async () => {
  const start = (request) => {
    request.cwd = "";
  };
  const proxy = await startProxy(agent.target, { start });
  onTestFinished(() => proxy.close());
  const mark = join(folder(), "mark");
  const report = await judge([named("a/x", (t) => t.run(': > "$1"', mark))], { backend: { target: proxy.target } });
  expect([report.results[0].reason, existsSync(mark)]).toEqual([expect.stringContaining("wrong cwd"), false]);
});

test("without Release, the clean-up leaves no output undelivered", async () => {
  const info = (answer) => {
    answer.capabilities = ["exec"];
  };
  const own = await startAgent();
  onTestFinished(() => own.stop());
  const proxy = await startProxy(own.target, { info });
  onTestFinished(() => proxy.close());
  const id = "left-unread";
  const leave = async (t) => {
    await t.process.spawn({ ...t.sh("echo hi; sleep 600"), id: t.id(id), ownerKey: "a" });
    await t.until("output", async () => (await t.process.get({ id })).record.outputBytes);
  };
  await judge([named("a/leave", leave)], { backend: { target: proxy.target } });
  const look = async (t) => t.like("the record", (await t.process.get({ id })).record, { acknowledged: 3n });
  expect((await judge([named("a/look", look)], { backend: { target: own.target } })).ok).toBe(true);
});

test.each(["target", "via"])("a case that hangs fails, and leaves nothing behind (%s)", async (kind) => {
  const scratch = folder();
  const backend = kind === "via" ? { via: "env" } : { target: agent.target };
  let pid: string;
  const hang = async (t) => {
    const child = await t.spawn(t.sh("mkdir d; cd d; env -i setsid sleep 600 & echo $!; wait"));
    pid = (await child.readUntil("\n")).trim();
    await t.within("its end", child.finish(), 1);
  };
  const cases = [named("a/hangs", hang), named("a/never-ends", () => new Promise(() => {}), { timeoutMs: 1 })];
  const report = await judge(cases, { backend, scratch });
  expect(report.results.map(({ failure }) => failure?.what)).toEqual(["its end", "the case's end"]);
  expect(readdirSync(scratch)).toEqual([]);
  await expect.poll(() => existsSync(`/proc/${pid}/cwd`)).toBe(false);
});

test("no record of a run remains", async () => {
  await judge([passes("a/good"), named("a/left", (t) => t.spawn(t.sh("sleep 600")))]);
  const look = async (t) => t.equal("records, with this case's set-up", (await t.process.list({})).records.length, 1);
  expect((await judge([named("a/look", look)])).results).toMatchObject([{ verdict: "passed" }]);
});

test("a backend that dies fails one case, and the rest are not judged", async () => {
  const doomed = await startAgent();
  onTestFinished(() => doomed.stop());
  const kill = named("a/kill", (t) => doomed.kill("SIGKILL").then(() => t.run(":")));
  const options = { backend: { target: doomed.target }, jobs: 1, scratch: folder() };
  const report = await judge([passes("a/before"), kill, passes("a/after")], options);
  expect(verdicts(report)).toEqual({ "a/before": "passed", "a/kill": "failed", "a/after": "broken" });
  expect(report.results[2].reason).toMatch(/not run: the backend no longer answers/);
});

test("a backend that stops answering cannot hang the run", async () => {
  const relay = await startRelay(agent.target);
  onTestFinished(() => relay.close());
  const freeze = (t) => {
    relay.chaos({ maxBytes: 0, faults: ["silence"] });
    relay.silence();
    return t.within("an answer", t.run(":"), 1);
  };
  const options = {
    backend: { target: relay.target },
    jobs: 1,
    scratch: folder(),
    patience: 0.5,
    setupTimeoutMs: 10_000,
  };
  const report = await judge([named("a/freeze", freeze), passes("a/after")], options);
  expect(verdicts(report)).toEqual({ "a/freeze": "failed", "a/after": "broken" });
  const left = readdirSync(options.scratch).map((name) => `${options.scratch}/${name}`);
  expect(report.results.flatMap(({ leftBehind }) => leftBehind ?? [])).toEqual(left);
  expect(left).toHaveLength(1);
});

test("an interrupted run cleans up", async () => {
  const [scratch, stop] = [folder(), new AbortController()];
  const interrupt = named("a/first", (t) => Promise.all([t.run("sleep 600"), stop.abort()]));
  const report = await judge([interrupt, passes("a/second")], { scratch, jobs: 1, signal: stop.signal });
  expect(report).toMatchObject({ ok: false, counts: { broken: 2 } });
  expect(readdirSync(scratch)).toEqual([]);
});

test("a broken set-up is an error, and no verdict", async () => {
  const dir = folder();
  const mute = createServer((socket) => socket.resume()).listen(join(dir, "mute.sock"));
  onTestFinished(() => void mute.close());
  const setups = [
    [{ backend: { target: `unix:${dir}/none.sock` } }, /cannot reach the backend.*no such socket/],
    [{ backend: { target: `unix:${dir}/mute.sock` }, setupTimeoutMs: 100 }, /cannot reach the backend.*within 100 ms/],
    [{ backend: { qga: `${dir}/mute.sock` }, setupTimeoutMs: 100 }, /cannot reach the backend/],
    [{ backend: { via: "no-such-prefix" } }, /cannot run \/bin\/sh.*not found/],
    [{ scratch: `${dir}/none` }, /cannot run \/bin\/sh and write to/],
    [{ backend: { target: agent.target, wire: { protocol: "grpc", http: "1.1" } } }, /gRPC needs HTTP\/2/],
    [{ client: "echo oops >&2; exit 3" }, /the driver.*code 3.*oops/],
    [{ client: "echo hello; cat" }, /the driver.*the line 'hello'/],
  ];
  for (const [options, message] of setups) {
    const error = await judge([passes("a/good")], options).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(SetupError);
    expect(error.message).toMatch(message);
  }
});

test("patience follows the round trip", async () => {
  const report = await judge([], { backend: { via: "sleep 0.06; env" } });
  expect(report.roundTripMs).toBeGreaterThanOrEqual(60);
  expect(report.patience).toBeGreaterThanOrEqual(10);
});
