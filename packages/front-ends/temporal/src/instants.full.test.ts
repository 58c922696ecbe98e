// Tests, against a real server, each instant at which a worker's death or an action of Temporal could lose or repeat
// something.
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@guestwire/client";
import { signalPid } from "@guestwire/testing";
import { agentForTest, isRunning } from "@guestwire/testing/scoped";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { type Cluster, startCluster } from "../test/cluster.ts";
import { digest, seq, stored } from "../test/outputs.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ cachedWorkflows: 0 });
});
afterAll(() => cluster?.stop());

const eventually = <T>(look: () => T) => expect.poll(look, { timeout: 180_000, interval: 100 });
const HEARTBEAT = { heartbeatTimeoutMs: 4000 };
const UNTIL_GO = "until test -e go; do sleep 0.1; done";
/** Prints more than two windows, waits for the file `go`, and prints as much again. */
const LONG = {
  script: `echo ran >> ledger; seq 1 1500000; seq 1 9999 >&2; touch half; ${UNTIL_GO}; seq 1500001 3000000; seq 10000 20000 >&2; exit 7`,
};
const LONG_OUTPUT = [digest(seq(1, 3_000_000)), digest(seq(1, 20_000))];
/** A program that never ends, has a child in another session, and prints a line when it is stopped. */
const TREE = {
  script: "echo ran >> ledger; trap 'echo stopped; exit' TERM; setsid sleep 1000 & echo $! > pid; touch half; wait",
};

async function hostForTest(agentArgs: string[] = []) {
  const agent = await agentForTest({ args: agentArgs });
  const taskQueue = crypto.randomUUID();
  const logs = join(agent.dir, "logs");
  const inGuest = (name: string): string => join(agent.workspace, name);
  const vm = await connect(agent.target);
  onTestFinished(() => vm.close());
  const host = {
    agent,
    vm,
    taskQueue,
    logs,
    inGuest,
    worker: (settings = {}) => cluster.startWorker({ taskQueue, logs, guests: { vm: agent.target }, ...settings }),
    calls: (calls, options = {}) => cluster.startWorkflow("inTurn", taskQueue, "vm", options, calls),
    run: (command, options: object = HEARTBEAT) => host.calls([["run", command]], options),
    halfway: () => eventually(() => existsSync(inGuest("half"))).toBe(true),
    go: () => writeFileSync(inGuest("go"), ""),
    childRuns: () => isRunning(Number(readFileSync(inGuest("pid"), "utf8"))),
    expectOneRun: () => expect(readFileSync(inGuest("ledger"), "utf8")).toBe("ran\n"),
    async expectLongResult(workflow) {
      const [result] = await workflow.result();
      expect(result).toMatchObject({ ok: false, exit: { code: 7 }, truncated: true });
      expect(result.stdoutText.length + result.stderrText.length).toBe(32 * 1024);
      expect(stored(logs, result.executionId)).toEqual(LONG_OUTPUT);
      host.expectOneRun();
      expect(await vm.executions.list()).toEqual([]);
    },
  };
  return host;
}

const failureOf = (workflow) =>
  workflow.result().then(
    () => expect.unreachable("the workflow succeeded"),
    (error) => error.cause,
  );
const pendingOf = async (workflow) => (await workflow.describe()).raw.pendingActivities[0];
const attemptsOf = async (workflow) =>
  (await workflow.fetchHistory()).events.flatMap((event) => event.activityTaskStartedEventAttributes?.attempt ?? []);
const payloadsIn = (value): string[] =>
  value instanceof Uint8Array
    ? [Buffer.from(value).toString()]
    : typeof value === "object" && value
      ? Object.values(value).flatMap(payloadsIn)
      : [String(value)];

test("with no option set, a killed worker is replaced, and heartbeats carry the cursor and the instance", async () => {
  const host = await hostForTest();
  const first = await host.worker();
  const workflow = await host.run(LONG, {});
  await host.halfway();
  const details = async () =>
    JSON.parse(payloadsIn((await pendingOf(workflow)).heartbeatDetails?.payloads[0].data ?? "null")[0]);
  await eventually(details).toEqual({
    instanceId: host.vm.info.instanceId,
    cursor: seq(1, 1_500_000).length + seq(1, 9999).length,
  });
  await first.stop();
  host.go();
  await host.worker();
  await host.expectLongResult(workflow);
  expect(payloadsIn(await workflow.fetchHistory()).join("").length).toBeLessThan(100_000);
});

test.each(["the start", "half a write", "the result"])("a worker that is killed at %s is replaced", async (dieAt) => {
  const host = await hostForTest(["--detached-retain-bytes", "65536"]);
  host.go();
  const first = await host.worker({ dieAt });
  const workflow = await host.run(LONG);
  await first.closed;
  await host.worker();
  await host.expectLongResult(workflow);
});

test("a lost result is given again with no sink, however many other commands have run", async () => {
  const host = await hostForTest(["--max-finished", "4"]);
  const first = await host.worker({ dieAt: "the result", logs: undefined });
  const workflow = await host.run({ script: "echo ran >> ledger; exit 9" });
  await first.closed;
  for (let count = 0; count < 20; count++) await host.vm.exec({ command: "true" });
  await host.worker({ logs: undefined });
  expect(await workflow.result()).toMatchObject([{ exit: { code: 9 }, outputBytes: 0, truncated: false }]);
  host.expectOneRun();
});

test("a guest that is replaced before the first heartbeat fails the call, and runs nothing", async () => {
  const host = await hostForTest();
  const first = await host.worker({ dieAt: "the start" });
  const workflow = await host.run(TREE);
  await first.closed;
  await host.halfway();
  expect(payloadsIn((await pendingOf(workflow)).heartbeatDetails).join()).not.toContain("instanceId");
  await host.agent.kill("SIGTERM");
  await agentForTest({ dir: host.agent.dir });
  await host.worker();
  expect(await failureOf(workflow)).toMatchObject({ type: "INTERRUPTED", nonRetryable: true });
  host.expectOneRun();
});

test("a guest that is replaced under a live worker fails the call with no retry", async () => {
  const host = await hostForTest();
  await host.worker();
  const workflow = await host.run(TREE, {});
  await host.halfway();
  await host.agent.kill("SIGKILL");
  await agentForTest({ dir: host.agent.dir });
  expect(await failureOf(workflow)).toMatchObject({ type: "INTERRUPTED", nonRetryable: true });
  expect(new Set(await attemptsOf(workflow))).toEqual(new Set([1]));
  host.expectOneRun();
});

test("a guest that does not come back fails the call", async () => {
  const host = await hostForTest();
  await host.worker({ guests: { vm: { target: host.agent.target, reconnectMs: 2000 } } });
  const workflow = await host.run(TREE, {});
  await host.halfway();
  await host.agent.kill("SIGKILL");
  expect(await failureOf(workflow)).toMatchObject({ type: "UNAVAILABLE", nonRetryable: true });
});

test("an attempt that wakes beside its successor neither stops the command nor spoils the output", async () => {
  const host = await hostForTest();
  const old = await host.worker();
  const workflow = await host.run({
    script: LONG.script.replace("exit 7", "until test -e end; do sleep 0.1; done; exit 7"),
  });
  await host.halfway();
  signalPid(old.child.pid, "SIGSTOP");
  // The old attempt receives this output too, and writes it to the sink after the new attempt has.
  host.go();
  await host.worker();
  await eventually(async () => (await host.vm.executions.list())[0].acknowledged).toBeGreaterThan(20_000_000);
  signalPid(old.child.pid, "SIGCONT");
  await eventually(old.printed).toContain("attempt ended");
  expect(await host.vm.executions.list()).toMatchObject([{ status: "running" }]);
  writeFileSync(host.inGuest("end"), "");
  await host.expectLongResult(workflow);
});

test("a heartbeat timeout is not taken for a cancellation", async () => {
  const host = await hostForTest();
  const worker = await host.worker();
  const workflow = await host.run(LONG);
  await host.halfway();
  signalPid(worker.child.pid, "SIGSTOP");
  const { attempt } = await pendingOf(workflow);
  await eventually(async () => (await pendingOf(workflow)).attempt).toBeGreaterThan(attempt);
  signalPid(worker.child.pid, "SIGCONT");
  await eventually(worker.printed).toContain("attempt ended");
  host.go();
  await host.expectLongResult(workflow);
});

test("a worker's graceful shutdown leaves the command to the next worker", async () => {
  const host = await hostForTest();
  const first = await host.worker();
  // The heartbeat timeout is so long that only the shutdown can cause the handover.
  const workflow = await host.run(LONG, { heartbeatTimeoutMs: 3_600_000 });
  await host.halfway();
  first.child.kill("SIGTERM");
  await first.closed;
  expect(first.child.exitCode).toBe(0);
  expect(await host.vm.executions.list()).toMatchObject([{ status: "running" }]);
  host.go();
  await host.worker();
  await host.expectLongResult(workflow);
});

test.each([
  ["its worker", false, {}],
  ["no worker", true, {}],
  ["a worker that has no free slot", false, { slots: 1 }],
])("a cancellation with %s ends once the tree is gone and its last words are stored", async (_, killed, settings) => {
  const host = await hostForTest();
  const worker = await host.worker(settings);
  const workflow = await host.run(TREE);
  await host.halfway();
  if (killed) await worker.stop();
  await workflow.cancel();
  if (killed) {
    const pending = async () =>
      (await workflow.describe()).raw.pendingActivities.map(({ activityType }) => activityType.name);
    await eventually(pending).toEqual(["guestwireRelease"]);
    expect(host.childRuns()).toBe(true);
    await host.worker();
  }
  expect(await failureOf(workflow)).toMatchObject({ name: "CancelledFailure" });
  expect(host.childRuns()).toBe(false);
  expect(
    readdirSync(host.logs)
      .sort()
      .map((name) => readFileSync(join(host.logs, name), "utf8")),
  ).toEqual(["", "stopped\n"]);
  expect(await host.vm.executions.list()).toEqual([]);
  host.expectOneRun();
});

test("a termination stops the tree", async () => {
  const host = await hostForTest();
  await host.worker();
  const workflow = await host.run(TREE);
  await host.halfway();
  await workflow.terminate();
  await eventually(() => host.vm.executions.list()).toEqual([]);
  expect(host.childRuns()).toBe(false);
});

test("a workflow that fails without waiting for a command stops its tree", async () => {
  const host = await hostForTest();
  await host.worker({ logs: undefined });
  const failing = { script: "exec sleep 1000", labels: { role: "failing" } };
  const workflow = await cluster.startWorkflow("atOnce", host.taskQueue, "vm", HEARTBEAT, [TREE, failing]);
  await host.halfway();
  const running = () => host.vm.executions.list({ labels: failing.labels });
  await eventually(running).toHaveLength(1);
  await host.vm.executions.cancel((await running())[0].id);
  expect(await failureOf(workflow)).toMatchObject({ type: "ABORTED" });
  await eventually(() => host.vm.executions.list()).toEqual([]);
  expect(host.childRuns()).toBe(false);
});

test("after a termination with no worker, the guest stops the tree by itself", async () => {
  const host = await hostForTest();
  const worker = await host.worker();
  const workflow = await host.run(TREE, { abandonAfterMs: 3000 });
  await host.halfway();
  await worker.stop();
  await workflow.terminate();
  await eventually(() => host.vm.executions.list()).toMatchObject([{ status: "cancelled", cause: "abandoned" }]);
  expect(host.childRuns()).toBe(false);
});

test("a worker that comes after the abandonment time reports that, and runs nothing", async () => {
  const host = await hostForTest();
  const worker = await host.worker();
  const workflow = await host.run(TREE, { ...HEARTBEAT, abandonAfterMs: 3000 });
  await host.halfway();
  await worker.stop();
  await eventually(() => host.vm.executions.list()).toMatchObject([{ status: "cancelled" }]);
  await host.worker();
  expect(await failureOf(workflow)).toMatchObject({
    type: "ABORTED",
    message: expect.stringContaining("abandonAfterMs"),
    details: [{ result: { stdoutText: "stopped\n" } }],
  });
  host.expectOneRun();
  expect(await host.vm.executions.list()).toEqual([]);
});

test("a command that had ended keeps its result past the abandonment time", async () => {
  const host = await hostForTest();
  const first = await host.worker({ dieAt: "the result" });
  // No retry can come before the heartbeat timeout.
  const workflow = await host.run({ script: "echo ran >> ledger; echo done" }, { ...HEARTBEAT, abandonAfterMs: 500 });
  await first.closed;
  await host.worker();
  expect(await workflow.result()).toMatchObject([{ ok: true, stdoutText: "done\n", truncated: false }]);
  host.expectOneRun();
});

test("a failing program is a result, its children go with it, and a secret stays out of the history", async () => {
  const host = await hostForTest();
  await host.worker({ secrets: { API_KEY: "hunter2" } });
  const workflow = await host.calls([
    ["run", { script: "setsid sleep 1000 & echo $! > pid; exit 1" }],
    ["run", { script: "kill -KILL $$" }],
    ["run", { script: 'echo "$API_KEY"', secrets: ["API_KEY"], resultBytes: 0, env: { SHOWN: "in-the-history" } }],
  ]);
  const [failed, killed, secret] = await workflow.result();
  expect([failed, killed]).toMatchObject([
    { ok: false, exit: { code: 1 } },
    { ok: false, exit: { signal: "SIGKILL" } },
  ]);
  expect(new Set(await attemptsOf(workflow))).toEqual(new Set([1]));
  expect(host.childRuns()).toBe(false);
  expect(stored(host.logs, secret.executionId)).toEqual([digest("hunter2\n"), digest("")]);
  const history = payloadsIn(await workflow.fetchHistory()).join();
  expect(history).toContain("in-the-history");
  expect(history).not.toContain("hunter2");
  expect(history).not.toContain(host.agent.socketPath);
});

test("bad arguments fail the workflow at the first attempt", async () => {
  const host = await hostForTest();
  mkdirSync(join(host.agent.dir, "shared"));
  await host.worker({
    copyInFrom: join(host.agent.dir, "shared"),
    guests: { vm: host.agent.target, private: "local:" },
  });
  for (const [type, call] of [
    ["INVALID_ARGUMENT", ["run", { command: "true", timeout: 1 }]],
    ["INVALID_ARGUMENT", ["run", {}]],
    ["INVALID_ARGUMENT", ["run", { command: "true", cwd: "relative" }]],
    ["START_FAILED", ["run", { command: "no-such-program" }]],
    ["PERMISSION_DENIED", ["copyIn", "../logs", "."]],
    ["PERMISSION_DENIED", ["copyOut", ".", "out"]],
    ["NOT_FOUND", ["copyIn", "missing", "."]],
  ]) {
    const workflow = await host.calls([call]);
    expect(await failureOf(workflow), JSON.stringify(call)).toMatchObject({ type, nonRetryable: true });
    expect(new Set(await attemptsOf(workflow))).toEqual(new Set([1]));
  }
  const open = (name, options) => cluster.startWorkflow("inTurn", host.taskQueue, name, options, []).then(failureOf);
  expect(await open("private", {})).toMatchObject({ type: "UNSUPPORTED" });
  expect(await open("vm", { heartbeatTimeout: "5s" })).toMatchObject({ type: "INVALID_ARGUMENT" });
  expect(await (await cluster.startWorkflow("refusals", host.taskQueue, "vm")).result()).toEqual([
    expect.stringMatching(/^INVALID_ARGUMENT: env /),
    expect.stringMatching(/^INVALID_ARGUMENT: timeoutMs /),
    expect.stringMatching(/^INVALID_ARGUMENT: .*copyIn/),
  ]);
  expect(await host.vm.executions.list()).toEqual([]);
});

test("a command waits for a full agent", async () => {
  const host = await hostForTest(["--max-running", "1"]);
  await host.worker();
  const other = await host.vm.spawn({ command: "sleep", args: ["1000"] });
  const workflow = await host.run({ script: "echo ran >> ledger" });
  await eventually(async () => (await pendingOf(workflow))?.lastFailure?.message).toContain("max_running");
  await other.cancel();
  expect(await workflow.result()).toMatchObject([{ ok: true }]);
  host.expectOneRun();
});
