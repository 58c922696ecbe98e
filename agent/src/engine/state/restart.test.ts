import { spawn } from "node:child_process";
import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@guestwire/client";
import { startAgent } from "@guestwire/testing";
import { agentForTest, folderForTest, isRunning } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { readStat } from "../tree/proc.ts";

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

test("a newer format, or a directory in use, is refused and left as it is", async () => {
  const { start, args, journal } = setUp();
  const first = await start();
  await expect(agentForTest({ dir: folderForTest(), args })).rejects.toThrow(
    `in use by the agent with pid ${first.pid}`,
  );
  await first.kill("SIGTERM");
  writeFileSync(journal, '{"format":2}');
  await expect(start()).rejects.toThrow("has format 2, and this agent reads format 1");
  expect(readFileSync(journal, "utf8")).toBe('{"format":2}');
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

test("the journal is rewritten as it grows, and keeps every used id", async () => {
  const { start, client, journal } = setUp();
  const first = await start(["--max-finished", "2"]);
  const vm = await client(first);
  const bulky = (i) => ({ id: `bulky-${i}`, command: "true", args: Array(5).fill("x".repeat(100_000)) });
  for (let i = 0; i < 30; i++) await vm.exec(bulky(i));
  await first.kill("SIGKILL");
  expect(readFileSync(journal).length).toBeLessThan(20 * 2 ** 20);
  await start(["--max-finished", "2"]);
  const later = await client(first);
  for (let i = 0; i < 28; i++) await expect(later.exec(bulky(i))).rejects.toMatchObject({ code: "EXPIRED" });
  expect((await later.executions.list()).map(({ id }) => id)).toEqual(["bulky-28", "bulky-29"]);
});

test("the stored sample of format 1 opens whole", async () => {
  const { start, client, journal } = setUp();
  writeFileSync(journal, readFileSync(join(import.meta.dirname, "samples/format-1.jsonl")));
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
