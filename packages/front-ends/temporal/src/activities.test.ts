// Tests the activities against a real agent, without a Temporal server. Each call here stands for one attempt.
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect, type VM } from "@guestwire/client";
import { startAgent, type TestAgent } from "@guestwire/testing";
import { folderForTest } from "@guestwire/testing/scoped";
import { asyncLocalStorage, CancelledFailure } from "@temporalio/activity";
import { afterAll, beforeAll, expect, test } from "vitest";
import { digest, seq, stored } from "../test/outputs.ts";
import { createActivities, folderSink } from "./index.ts";

let agent: TestAgent;
let vm: VM;
let guest;
beforeAll(async () => {
  agent = await startAgent({ args: ["--window-bytes", "65536"] });
  vm = await connect(agent.target);
  guest = { guest: "vm", instanceId: vm.info.instanceId };
});
afterAll(async () => {
  await vm.close();
  await agent.stop();
});

/** Simulates one activity of a new workflow run. Each call of the returned `attempt` is one more attempt at it. */
function activity() {
  const runId = crypto.randomUUID();
  const attempt = (settings, name, args, heartbeatDetails?) => {
    const abort = new AbortController();
    const info = { activityId: "1", workflowExecution: { workflowId: "test", runId }, heartbeatDetails };
    const context = { info, cancellationSignal: abort.signal, heartbeat() {}, log: console };
    const activities = createActivities({ guests: { vm: agent.target }, output: "discard", ...settings });
    const cancel = (cancellationDetails) => {
      Object.assign(context, { cancellationDetails });
      abort.abort(new CancelledFailure("cancelled"));
    };
    return Object.assign(
      asyncLocalStorage.run(context as never, () => activities[name](...args)),
      { cancel },
    );
  };
  const run = (settings, options, heartbeatDetails?) =>
    attempt(settings, "guestwireRun", [guest, options, 60_000], heartbeatDetails);
  return { id: `${runId}.1`, attempt, run };
}

const final = (type: string, message = "") => ({ type, nonRetryable: true, message: expect.stringContaining(message) });

test("a repeat gets the first result, exact bytes included, until the release", async () => {
  const { id, run, attempt } = activity();
  const options = { script: "echo ran >> once; cat; printf '\\377' >&2; exit 3", stdin: "é" };
  const result = await run({}, options);
  expect(result).toMatchObject({
    ok: false,
    exit: { code: 3 },
    stdoutText: "é",
    stderrBase64: "/w==",
    truncated: false,
  });
  expect(await run({}, options)).toEqual(result);
  await attempt({}, "guestwireRelease", [guest, "1", true]);
  await expect(vm.executions.get(id)).rejects.toMatchObject({ code: "EXPIRED" });
  await expect(run({}, options)).rejects.toMatchObject(final("EXPIRED"));
  expect(readFileSync(join(agent.workspace, "once"), "utf8")).toBe("ran\n");
});

test("a worker must say where output goes, and one that discards it lets a long command finish", async () => {
  expect(() => createActivities({ guests: {} } as never)).toThrow(/output.*folderSink.*"discard"/);
  const { run } = activity();
  const options = { script: "echo ran >> long; seq 1 50000; exit 3" };
  const all = seq(1, 50_000);
  const expected = { exit: { code: 3 }, truncated: true, outputBytes: all.length, stdoutText: all.slice(-32 * 1024) };
  for (const _ of ["first", "repeat"]) expect(await run({}, options)).toMatchObject(expected);
  expect(readFileSync(join(agent.workspace, "long"), "utf8")).toBe("ran\n");
});

test("with no heartbeat, input and output go on from wherever the sink failed", async () => {
  const logs = folderForTest();
  const sink = folderSink(logs);
  let writes = 0;
  const write = async (execution, piece) => {
    const fails = ++writes % 4 === 0;
    await sink.write(execution, { ...piece, bytes: fails ? piece.bytes.subarray(0, 3) : piece.bytes });
    if (fails) throw new Error("the sink is down");
  };
  const { id, run } = activity();
  const options = { script: "seq 1 30000 >&2 & cat; wait; echo last", stdin: seq(1, 100_000), resultBytes: 5 };
  let result;
  while (!result)
    result = await run({ output: { ...sink, write } }, options).catch(
      (error) => expect(error.message).toBe("the sink is down") && undefined,
    );
  expect(writes).toBeGreaterThan(8);
  expect(stored(logs, id)).toEqual([digest(`${options.stdin}last\n`), digest(seq(1, 30_000))]);
  expect(result.stdoutText.length + result.stderrText.length).toBe(5);
  expect(await run({ output: sink }, options)).toEqual({ ...result, ok: true, truncated: true });
  await expect(run({ output: folderSink(folderForTest()) }, options)).rejects.toMatchObject(final("EXPIRED", "sink"));
});

test("only the workflow's cancellation stops the command, even while the sink hangs", async () => {
  const { id, run } = activity();
  const logs = folderForTest();
  const options = { script: "echo begun; exec sleep 1000" };
  for (const reason of ["workerShutdown", "timedOut", "paused", "reset"]) {
    let attempt;
    const write = () => new Promise(() => attempt.cancel({ [reason]: true }));
    attempt = run({ output: { ...folderSink(logs), write } }, options);
    await expect(attempt).rejects.toBeInstanceOf(CancelledFailure);
    expect((await vm.executions.get(id)).status).toBe("running");
  }
  const attempt = run({ output: folderSink(logs) }, options);
  attempt.cancel({ cancelRequested: true });
  await expect(attempt).rejects.toBeInstanceOf(CancelledFailure);
  await expect(vm.executions.get(id)).rejects.toMatchObject({ code: "EXPIRED" });
  expect(stored(logs, id)).toEqual([digest("begun\n"), digest("")]);
});

test("a release bars a late start, follows a failed one, and spares children that were to be left", async () => {
  const settings = { output: folderSink(folderForTest()) };
  const late = activity();
  await late.attempt(settings, "guestwireRelease", [guest, "1", false]);
  await expect(late.run(settings, { command: "true" })).rejects.toMatchObject(final("EXPIRED"));

  const failed = activity();
  for (const _ of ["first", "repeat"])
    await expect(failed.run(settings, { command: "no-such-program" })).rejects.toMatchObject(final("START_FAILED"));
  await failed.attempt(settings, "guestwireRelease", [guest, "1", false]);
  await expect(vm.executions.get(failed.id)).rejects.toMatchObject({ code: "EXPIRED" });

  const daemon = activity();
  await daemon.run(settings, { script: "sleep 1000 >/dev/null 2>&1 &", afterExit: "leave" });
  await daemon.attempt(settings, "guestwireRelease", [guest, "1", true]);
  expect((await vm.executions.get(daemon.id)).hasSurvivors).toBe(true);
});

test("a failure that no retry could fix is marked non-retryable", async () => {
  const fails = (options, expected, details?) =>
    expect(activity().run({}, options, details)).rejects.toMatchObject(expected);
  await fails({ command: "true", timeout: 5 }, final("INVALID_ARGUMENT", "timeoutMs"));
  await fails({ command: "true", secrets: ["constructor"] }, final("NOT_FOUND", "no secret"));
  await fails({ command: "sleep", args: ["1000"], timeoutMs: 1 }, final("TIMED_OUT"));
  // The heartbeat shows that an earlier attempt started the command, but the guest has no record of it. So the guest
  // must have been restored from a snapshot.
  await fails({ command: "true" }, final("INTERRUPTED", "snapshot"), { ...guest, cursor: 0 });
  const { attempt } = activity();
  await expect(attempt({}, "guestwireOpen", ["local:"])).rejects.toMatchObject(final("NOT_FOUND", "no guest"));
  const replaced = [{ ...guest, instanceId: "another" }, { command: "true" }, 1000];
  await expect(attempt({}, "guestwireRun", replaced)).rejects.toMatchObject(final("INTERRUPTED", "replaced"));
});

test("copies can be repeated, and stay within the worker's folders", async () => {
  const [root, outside] = [folderForTest(), folderForTest()];
  mkdirSync(join(root, "app"));
  writeFileSync(join(root, "app/file"), "content");
  writeFileSync(join(outside, "file"), "private");
  const copy = (way, ...args) =>
    activity().attempt({ copyInFrom: root, copyOutTo: root }, `guestwireCopy${way}`, [guest, ...args, {}]);
  await copy("In", "app", "new/place");
  await copy("In", "app", "new/place");
  await copy("In", "app/.", "new/place");
  symlinkSync(outside, join(agent.workspace, "new/place/app/link"));
  await copy("Out", "new/place/.", "back");
  await copy("Out", "new/place/.", "back");
  expect(readdirSync(join(root, "back")).sort()).toEqual(["app", "file"]);
  expect(readdirSync(join(root, "back/app")).sort()).toEqual(["file", "link"]);

  for (const path of [outside, `../${outside.split("/").at(-1)}`, "back/app/link", "back/app/link/file"]) {
    await expect(copy("In", path, ".")).rejects.toMatchObject(final("PERMISSION_DENIED"));
    await expect(copy("Out", "new/place/file", path)).rejects.toMatchObject(final("PERMISSION_DENIED"));
  }
  // The earlier copy left a symlink at back/app/link. Copying out a folder of the same name must not write through it.
  await vm.files.writeText("link/file", "overwritten", { createParents: true });
  await expect(copy("Out", "link", "back/app")).rejects.toMatchObject({ nonRetryable: true });
  expect(readFileSync(join(outside, "file"), "utf8")).toBe("private");
  const withNoFolder = activity().attempt({}, "guestwireCopyIn", [guest, "app", ".", {}]);
  await expect(withNoFolder).rejects.toMatchObject(final("PERMISSION_DENIED", "no copyInFrom"));
});
