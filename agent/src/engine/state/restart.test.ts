import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@guestwire/client";
import { signalPid, startAgent } from "@guestwire/testing";
import { agentForTest, folderForTest, isRunning } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { readStat } from "../../os/proc.ts";

function setUp() {
  const dir = folderForTest();
  const [state, memory] = [join(dir, "state"), join(dir, "memory")];
  mkdirSync(state);
  mkdirSync(memory);
  const args = ["--state-dir", state, "--memory-dir", memory];
  const start = async (more = []) => {
    const agent = await startAgent({ dir, args: [...args, ...more] });
    onTestFinished(() => agent.kill("SIGTERM"));
    return agent;
  };
  const client = async (agent, options) => {
    const vm = await connect(agent.target, options);
    onTestFinished(() => vm.close());
    return vm;
  };
  return { start, client, args, memory, journal: join(state, "journal.jsonl") };
}

const counted = (id) => ({ id, command: "sh", args: ["-c", `echo x >> ${id}; exit 3`] });

test("after a crash, what ran is interrupted and stopped, what finished is known, and nothing runs twice", async () => {
  const { start, client, memory } = setUp();
  const first = await start();
  const vm = await client(first);
  await vm.exec(counted("silent"));
  await vm.exec({ id: "loud", command: "echo", args: ["hi"] });
  await vm.exec(counted("released"));
  await vm.executions.release("released");
  await vm.executions.cancel("barred");
  const waiting = vm
    .execScript("echo x >> long; setsid sleep 600 & echo $! $$ > pids.new; mv pids.new pids; exec env -i sleep 600", {
      id: "long",
    })
    .catch((error) => error);
  await expect.poll(() => existsSync(join(first.workspace, "pids"))).toBe(true);
  const pids = readFileSync(join(first.workspace, "pids"), "utf8").split(" ").map(Number);
  await vm.executions.get("long");

  await first.kill("SIGKILL");
  expect(pids.map(isRunning)).toEqual([true, true]);
  await start();
  expect(await waiting).toMatchObject({ code: "INTERRUPTED" });
  expect(pids.map(isRunning)).toEqual([false, false]);
  expect(readdirSync(memory)).toEqual([]);
  const record = await vm.executions.get("long");
  expect(record).toMatchObject({ status: "interrupted", exit: null });
  expect(record.killed.map(({ pid }) => pid).sort()).toEqual(pids.sort());

  const later = await client(first);
  expect((await later.exec(counted("silent"))).exit).toEqual({ kind: "exited", code: 3 });
  await expect(later.exec({ id: "loud", command: "echo", args: ["hi"] })).rejects.toMatchObject({ code: "EXPIRED" });
  expect(await later.executions.get("loud")).toMatchObject({ status: "exited", outputBytes: 3 });
  await expect(later.exec(counted("released"))).rejects.toMatchObject({ code: "EXPIRED" });
  await expect(later.exec(counted("barred"))).rejects.toMatchObject({ code: "ABORTED" });
  for (const name of ["silent", "released", "long"])
    expect(readFileSync(join(first.workspace, name), "utf8")).toBe("x\n");
});

test("the owner of a program that printed nothing learns of the crash, and not of another owner", async () => {
  const { start, client } = setUp();
  const first = await start();
  const vm = await client(first);
  const child = await vm.spawn({ command: "sleep", args: ["600"] });
  await first.kill("SIGKILL");
  const written = expect(child.stdin.close()).rejects.toMatchObject({ code: "INTERRUPTED" });
  await start();
  expect(await child.result).toMatchObject({ status: "interrupted", exit: null });
  await expect(child.exit).rejects.toMatchObject({ code: "INTERRUPTED" });
  await written;
});

test("a torn line costs that one record", async () => {
  const { start, client, journal } = setUp();
  const first = await start();
  const vm = await client(first);
  for (const id of ["a", "b", "c"]) await vm.exec(counted(id));
  await first.kill("SIGKILL");
  const lines = readFileSync(journal, "utf8").split("\n");
  const torn = lines.findLastIndex((line) => line.includes('"id":"b"'));
  writeFileSync(journal, lines.with(torn, lines[torn].slice(0, 100)).join("\n"));
  appendFileSync(journal, '\n{"execution":{"rec');
  await start();
  expect((await vm.executions.list()).map(({ id, status }) => [id, status])).toEqual([
    ["a", "exited"],
    ["b", "interrupted"],
    ["c", "exited"],
  ]);
});

test.each([
  ["another start time", { sameBoot: true, shift: -1 }, true],
  ["another boot", { sameBoot: false, shift: 0 }, true],
  ["the same boot and start time", { sameBoot: true, shift: 0 }, false],
])("a stored pid with %s", async (_, { sameBoot, shift }, spared) => {
  const { start, journal } = setUp();
  const other = spawn("sleep", ["600"], { detached: true });
  onTestFinished(() => void other.kill());
  const bootId = sameBoot ? readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim() : "earlier";
  const record = {
    id: "x",
    instanceId: "i",
    status: "running",
    command: "sleep",
    args: [],
    cwd: "/",
    user: "",
    envNames: [],
    labels: {},
    createdAt: 1,
    pid: other.pid,
  };
  const execution = {
    record,
    outputBytes: 0,
    truncated: false,
    live: true,
    startTime: readStat(other.pid).startTime + shift,
  };
  writeFileSync(
    journal,
    [{ format: 1, bootId, agent: { pid: 1, startTime: -1 } }, { execution }]
      .map((line) => JSON.stringify(line))
      .join("\n"),
  );
  await start();
  expect(isRunning(other.pid)).toBe(spared);
});

test("a directory in use is refused, and its agent is not disturbed", async () => {
  const { start, client, args } = setUp();
  const first = await start();
  await expect(agentForTest({ dir: folderForTest(), args })).rejects.toThrow(
    `in use by the agent with pid ${first.keeperPid}`,
  );
  await (await client(first)).exec(counted("kept"));
  await first.kill("SIGKILL");
  expect(await (await client(await start())).executions.get("kept")).toMatchObject({ status: "exited" });
});

test.each([
  ["of a newer format", (path) => writeFileSync(path, '{"format":3}'), "state-not-read"],
  ["that is a directory", (path) => mkdirSync(path), "state-not-read"],
  ["that is a FIFO", (path) => execFileSync("mkfifo", [path]), "state-not-read"],
  ["of random bytes", (path) => writeFileSync(path, randomBytes(1_000_000)), "state-not-kept"],
  ["of 1 GiB in one line", (path) => execFileSync("truncate", ["-s", "1G", path]), "state-not-kept"],
])("with a journal %s the agent comes up, says so, and keeps state again", async (_, spoil, event) => {
  const { start, client, journal } = setUp();
  spoil(journal);
  mkdirSync(`${journal}.new/in-the-way`, { recursive: true });
  const first = await start();
  expect(first.log.join()).toContain(event);
  expect(existsSync(`${journal}.unread`)).toBe(event === "state-not-read");
  await (await client(first)).exec(counted("kept"));
  await first.kill("SIGKILL");
  expect(await (await client(await start())).executions.get("kept")).toMatchObject({ status: "exited" });
});

test("a damaged header costs no id, and what was running is still stopped", async () => {
  const { start, client, journal } = setUp();
  const first = await start();
  const vm = await client(first);
  await vm.exec(counted("chosen"));
  const { pid } = await vm.spawn({ command: "sleep", args: ["600"], detached: true });
  await first.kill("SIGKILL");
  writeFileSync(journal, readFileSync(journal).fill(0, 0, 20));
  const later = await client(await start(["--id-memory-ms", "100"]));
  expect(isRunning(pid)).toBe(false);
  const { record } = await later.exec({ command: "true" });
  for (const id of ["chosen", record.id]) await later.executions.release(id);
  await expect.poll(() => later.executions.get(record.id).catch(({ code }) => code)).toBe("NOT_FOUND");
  await expect(later.exec(counted("chosen"))).rejects.toMatchObject({ code: "EXPIRED" });
});

test("with damaged defaults the agent comes up, and says so", async () => {
  const { start, client, journal, memory } = setUp();
  const first = await start();
  await (await client(first)).setDefaults({ env: { KEY: "secret" } });
  await first.kill("SIGKILL");
  const [stored] = readdirSync(memory);
  writeFileSync(stored ? join(memory, stored) : join(journal, "../defaults.json"), '{"format":1,"env":secret');
  const second = await start();
  expect(second.log.join()).toContain("state-not-read");
  expect(second.log.join()).not.toContain("secret");
  expect((await (await client(second)).exec({ command: "true" })).exit).toEqual({ kind: "exited", code: 0 });
});

test("while the journal cannot be written, commands run but chosen ids are refused", async () => {
  const { start, client, journal } = setUp();
  const first = await start();
  const vm = await client(first);
  const limitFileSize = (soft) => execFileSync("prlimit", ["--pid", `${first.pid}`, `--fsize=${soft}:`]);
  await vm.exec(counted("before"));
  limitFileSize(0);
  await expect(vm.exec(counted("refused"))).rejects.toMatchObject({ code: "IO_FAILED", detail: { started: "no" } });
  const { record } = await vm.exec({ command: "true" });
  await vm.executions.cancel("barred");
  limitFileSize("unlimited");
  await expect.poll(() => first.log.join()).toContain("state-saved-again");
  const { ino } = statSync(journal);
  await vm.exec(counted("refused"));
  expect(statSync(journal).ino, "a start does not rewrite the journal").toBe(ino);
  await first.kill("SIGKILL");
  await start();
  expect((await vm.executions.list()).map(({ id }) => id)).toEqual(["before", record.id, "barred", "refused"]);
});

test("after a crash, a reader learns that output is missing, however much of it was noted", async () => {
  const { start, client, journal } = setUp();
  const first = await start();
  const vm = await client(first);
  await vm.spawn({ id: "loud", command: "sh", args: ["-c", "seq 1000; sleep 600"], detached: true });
  await expect.poll(() => readFileSync(journal, "utf8")).toContain("3893");
  await vm.spawn({ id: "quiet", command: "sleep", args: ["600"], detached: true });
  await first.kill("SIGKILL");
  await start();
  for (const [id, outputBytes] of Object.entries({ loud: 3893, quiet: 0 })) {
    expect(await vm.executions.get(id)).toMatchObject({ status: "interrupted", truncated: true, outputBytes });
    const { value } = await (await vm.attach(id, { readOnly: true })).events()[Symbol.asyncIterator]().next();
    expect(value).toMatchObject({ stream: "gap", missingBytes: outputBytes, sizeUnknown: true });
  }
});

test("with no state directory, an earlier agent's job that still runs is neither denied nor run again", async () => {
  const { client } = setUp();
  const first = await agentForTest();
  const id = `outlives-${first.pid}`;
  const { pid } = await (await client(first)).spawn({ id, command: "sleep", args: ["600"], detached: true });
  onTestFinished(() => signalPid(pid, "SIGKILL"));
  // While the first agent is alive, its job does not keep another agent from using the same id.
  await (await client(await agentForTest())).exec({ id, command: "true" });
  await first.kill("SIGKILL");
  const vm = await client(await agentForTest({ dir: first.dir }));
  const unknown = { code: "INTERRUPTED", detail: { started: "unknown" } };
  await expect(vm.executions.get(id)).rejects.toMatchObject(unknown);
  await expect(vm.exec({ id, command: "true" })).rejects.toMatchObject(unknown);
  await expect(vm.executions.cancel(id)).rejects.toMatchObject({
    ...unknown,
    message: expect.stringContaining(`pid ${pid}`),
  });
  await expect(vm.executions.get(id)).rejects.toMatchObject(unknown);
  await expect(vm.exec({ id, command: "true" })).rejects.toMatchObject({ ...unknown, code: "ABORTED" });
});

test("defaults and a renewed token survive a restart, and no value reaches the journal or the log", async () => {
  const { start, client, journal } = setUp();
  const first = await start(["--log-level", "debug"]);
  const vm = await client(first);
  await vm.restored({ token: "new-secret-token", defaults: { env: { KEY: "default-secret" } } });
  await vm.exec({ command: "true", env: { OTHER: "request-secret" } });
  await first.kill("SIGKILL");
  expect(readFileSync(journal, "utf8") + first.log.join()).not.toContain("secret");
  const second = await start();
  await expect(client(second)).rejects.toMatchObject({ code: "UNAUTHENTICATED" });
  const { stdout } = await (await client(second, { token: "new-secret-token" })).exec({
    command: "printenv",
    args: ["KEY"],
  });
  expect(Buffer.from(stdout).toString()).toBe("default-secret\n");
});

test("the journal stays small, and keeps every chosen id past id_memory_ms", async () => {
  const { start, client, journal } = setUp();
  const limits = ["--max-finished", "2", "--id-memory-ms", "100"];
  const first = await start(limits);
  const vm = await client(first);
  const bulky = (i) => ({ id: `bulky-${i}`, command: "true", args: ["x".repeat(100_000)] });
  for (let i = 0; i < 200; i++) await vm.exec(bulky(i));
  await expect.poll(() => readFileSync(journal).length).toBeLessThan(2.5 * 2 ** 20);
  await first.kill("SIGKILL");
  await start(limits);
  const later = await client(first);
  const { record } = await later.exec({ command: "true" });
  await later.executions.release(record.id);
  await expect.poll(() => later.executions.get(record.id).catch(({ code }) => code)).toBe("NOT_FOUND");
  for (let i = 0; i < 198; i++) await expect(later.exec(bulky(i))).rejects.toMatchObject({ code: "EXPIRED" });
  expect(await later.executions.get("bulky-199")).toMatchObject({ status: "exited", shortened: true });
});

test.each([1, 2])("the stored sample of format %i opens whole", async (format) => {
  const { start, client, journal } = setUp();
  writeFileSync(journal, readFileSync(join(import.meta.dirname, `samples/format-${format}.jsonl`)));
  const vm = await client(await start());
  expect(await vm.executions.list()).toMatchObject([
    { id: "exited", status: "exited", exit: { kind: "exited", code: 3 }, labels: { role: "sample" }, envNames: ["A"] },
    {
      id: "timed-out",
      status: "timed_out",
      cause: "timeout",
      exit: { kind: "signaled", signal: "SIGTERM" },
      killed: [{ name: "sleep" }],
    },
    { id: "failed", status: "failed", failure: { code: "START_FAILED" } },
    { id: "barred", status: "cancelled", exit: null },
    { id: "running", status: "interrupted", terminal: { cols: 80, rows: 24 } },
  ]);
  const again = { id: "exited", command: "sh", args: ["-c", "exit 3"], env: { A: "b" } };
  expect((await vm.exec(again)).record.createdAt).toBe((await vm.executions.get("exited")).createdAt);
  await expect(vm.exec({ id: "released", command: "true" })).rejects.toMatchObject({ code: "EXPIRED" });
});
