// Tests the keeper: how it replaces the serving process, how it stops everything, and what happens when it dies itself.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { connect } from "@guestwire/client";
import { builtFile } from "@guestwire/linux";
import { signalPid } from "@guestwire/testing";
import { agentForTest, folderForTest, isRunning } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { ProcessTable, readStat } from "../os/proc.ts";

const text = (bytes) => Buffer.from(bytes).toString();
const logged = (agent, event) =>
  agent.log.filter((line) => line.includes(`"${event}"`)).map((line) => JSON.parse(line));
const SLEEP = { command: "sleep", args: ["600"] };

async function client(target) {
  const vm = await connect(target);
  onTestFinished(() => vm.close());
  return vm;
}

/**
 * Starts an agent with a preloaded script. Each new serving process first runs the code that was last passed to
 * `preload`.
 */
async function agentWithPreload(args = []) {
  const path = join(folderForTest(), "preload.cjs");
  const preload = (code) => writeFileSync(path, code);
  preload("");
  const agent = await agentForTest({ args, env: { NODE_OPTIONS: `--require ${path}` } });
  return { agent, preload, vm: await client(agent.target) };
}

/** Starts a program that ignores SIGTERM, so that stopping it takes the whole grace period. */
async function spawnStubborn(vm, killGraceMs = 2000) {
  const args = ["-c", "trap '' TERM; echo ready; exec sleep 600"];
  const child = await vm.spawn({ command: "sh", args, killGraceMs });
  await child.stdout.getReader().read();
  return child;
}

async function expectStillWorking(child) {
  await new Blob(["alive"]).stream().pipeTo(child.stdin);
  expect([await new Response(child.stdout).text(), await child.exit]).toEqual(["alive", { kind: "exited", code: 0 }]);
}

test("nothing about the keeper says node, whatever the agent's flags do", async () => {
  const { keeperPid } = await agentForTest({ args: ["--memory-dir", "/home/node"] });
  expect(readFileSync(`/proc/${keeperPid}/cmdline`, "utf8")).toBe("guestwire-keeper\0");
  expect(readStat(keeperPid).name).toBe("guestwire-keepe");
});

test.each(["SIGTERM", "SIGINT", "SIGHUP", "SIGSEGV"])("%s to the serving process only replaces it", async (signal) => {
  const agent = await agentForTest();
  const child = await (await client(agent.target)).spawn({ command: "cat" });
  await agent.crash(signal);
  await expectStillWorking(child);
});

test("an uncaught exception only replaces the serving process", async () => {
  const { agent, preload, vm } = await agentWithPreload();
  preload('process.on("SIGWINCH", () => { throw new Error("a bug"); })');
  await agent.crash();
  const child = await vm.spawn({ command: "cat" });
  await agent.crash("SIGWINCH");
  await expectStillWorking(child);
  expect(logged(agent, "crashed")).toMatchObject([{ error: expect.stringContaining("a bug") }]);
});

test("a serving process that hangs is replaced", async () => {
  const agent = await agentForTest({ args: ["--hang-ms", "1000"] });
  const child = await (await client(agent.target)).spawn({ command: "cat" });
  await agent.crash("SIGSTOP");
  await expectStillWorking(child);
  expect(logged(agent, "serving-process-ended")[0]).toMatchObject({ hung: true });
});

test("a shutdown that lasts longer than the hang limit is not taken for a hang", async () => {
  const agent = await agentForTest({ args: ["--hang-ms", "3000"] });
  const child = await spawnStubborn(await client(agent.target), 4500);
  await agent.kill("SIGTERM");
  expect(await child.result).toMatchObject({ cause: "shutdown", exit: { signal: "SIGKILL" } });
  expect([agent.process.exitCode, logged(agent, "serving-process-ended")]).toEqual([0, []]);
});

// Most systems let only root trace a process that is not its own descendant.
test.runIf(process.getuid() === 0)(
  "a serving process whose death the kernel holds back is replaced all the same",
  async () => {
    // Attach a tracer that never calls wait. That keeps the keeper from learning of the death, as a thread that is
    // stuck on a dead mount would.
    const ptrace = process.arch === "x64" ? 101 : 117;
    const agent = await agentForTest({ args: ["--hang-ms", "1000"] });
    const tracer = spawn("perl", ["-e", `$| = 1; print syscall(${ptrace}, 0x4206, ${agent.pid}, 0, 0); <STDIN>`]);
    onTestFinished(() => void tracer.kill());
    expect(String(await once(tracer.stdout, "data"))).toBe("0");
    const child = await (await client(agent.target)).spawn({ command: "cat" });
    await agent.crash();
    await expectStillWorking(child);
  },
);

test("SIGTERM ends an agent whose first start is stuck", async () => {
  const folder = folderForTest();
  execFileSync("mkfifo", [`${folder}/token`]);
  const flags = ["--listen", `unix:${folder}/socket`, "--token-file", `${folder}/token`];
  const agent = spawn(process.execPath, ["--", builtFile("guestwire-agent.cjs"), ...flags], { stdio: "ignore" });
  // Opening the FIFO blocks until the serving process has opened it too. That process is then stuck reading its token.
  const writer = await open(`${folder}/token`, "w");
  agent.kill("SIGTERM");
  expect(await once(agent, "close")).toEqual([null, "SIGTERM"]);
  await writer.close();
});

test("the ending of a child that a program gave to the keeper is not kept", async () => {
  const agent = await agentForTest();
  const clone = process.arch === "x64" ? 56 : 220;
  const withCloneParent = `for (1 .. 5000) { syscall(${clone}, 0x8000 | 17, 0, 0, 0, 0) or POSIX::_exit(42) }`;
  const heapKiB = () => Number(/RssAnon:\s+(\d+)/.exec(readFileSync(`/proc/${agent.keeperPid}/status`, "utf8"))[1]);
  const vm = await client(agent.target);
  await vm.exec({ command: "true" });
  const before = heapKiB();
  expect((await vm.exec({ command: "perl", args: ["-MPOSIX", "-e", withCloneParent] })).exit.code).toBe(0);
  // If the keeper kept the endings of all 5,000 children, they would take 312 KiB.
  expect(heapKiB() - before).toBeLessThan(200);
});

test("a keeper that a command has stopped is woken", async () => {
  const agent = await agentForTest({ args: ["--hang-ms", "4000"] });
  const { exit } = await (await client(agent.target)).execShell("kill -STOP $PPID; exit 3", { login: false });
  expect(exit.code).toBe(3);
});

test("a serving process that dies at every start is retried with backoff, and commands wait for one that lives", async () => {
  const { agent, preload, vm } = await agentWithPreload();
  const child = await vm.spawn({ command: "cat" });
  preload("process.exit(1)");
  const restarted = agent.crash();
  const delays = () => logged(agent, "serving-process-ended").map(({ restartInMs }) => restartInMs);
  await expect.poll(() => delays().slice(0, 6)).toEqual([0, 0, 50, 100, 200, 400]);
  preload("");
  await restarted;
  await expectStillWorking(child);
});

test("a stop is finished by the next serving process", async () => {
  const agent = await agentForTest();
  const vm = await client(agent.target);
  const child = await spawnStubborn(vm);
  const stopped = agent.kill("SIGTERM");
  await expect.poll(async () => (await vm.executions.get(child.id)).status).toBe("cancelling");
  await agent.crash();
  await stopped;
  expect([isRunning(child.pid), agent.process.exitCode, existsSync(agent.socketPath)]).toEqual([false, 0, false]);
});

test("if no serving process can do the stop, the keeper kills everything", async () => {
  const { agent, preload, vm } = await agentWithPreload();
  const { pid } = await vm.spawn({ ...SLEEP, detached: true });
  const daemon = await vm.execShell("setsid sleep 600 >/dev/null 2>&1 & echo $!", { login: false });
  preload("process.exit(1)");
  signalPid(agent.pid, "SIGKILL");
  await expect.poll(() => logged(agent, "serving-process-ended").length).toBeGreaterThan(1);
  await agent.kill("SIGTERM");
  expect([pid, Number(text(daemon.stdout))].map(isRunning)).toEqual([false, false]);
  expect([agent.process.exitCode, existsSync(agent.socketPath)]).toEqual([1, false]);
});

test("a signal to both processes, as from Ctrl-C, stops everything", async () => {
  const agent = await agentForTest();
  const child = await spawnStubborn(await client(agent.target));
  const stopped = agent.kill("SIGINT");
  signalPid(agent.pid, "SIGINT");
  expect(await child.result).toMatchObject({ status: "cancelled", cause: "shutdown" });
  await stopped;
  expect(agent.process.exitCode).toBe(0);
});

test("a private agent cannot be resumed, so the death of its serving process stops everything", async () => {
  const command = [process.execPath, "--", builtFile("guestwire-agent.cjs"), "--listen", "stdio:"];
  const vm = await client(`command:'${command.join("' '")}' --workspace '${folderForTest()}'`);
  const child = await vm.spawn(SLEEP);
  const keeperPid = readStat(child.pid).parent;
  signalPid((await vm.stats()).agent.pid, "SIGKILL");
  await expect(child.result).rejects.toMatchObject({ code: "UNAVAILABLE" });
  await expect.poll(() => [child.pid, keeperPid].map(isRunning)).toEqual([false, false]);
});

test("a start that hangs in the kernel through a restart runs once, or can be cancelled", async () => {
  const agent = await agentForTest();
  const vm = await client(agent.target);
  const command = join(agent.dir, "leased");
  copyFileSync("/bin/sh", command);
  const lease = '$| = 1; $SIG{IO} = "IGNORE"; open F, "<", $ARGV[0]; fcntl(F, 1024, 1) or die $!; print 1; <STDIN>';
  const holder = spawn("perl", ["-e", lease, command]);
  onTestFinished(() => void holder.kill());
  await once(holder.stdout, "data");
  const start = (id) => vm.exec({ id, command, args: ["-c", `echo x >> ${id}; echo done`] });
  const [runs, cancelled] = [start("runs"), start("cancelled").catch((error) => error)];
  const children = () => [...ProcessTable.read().byPid.values()].filter(({ parent }) => parent === agent.keeperPid);
  await expect.poll(() => children().length).toBe(3);
  await agent.crash();
  expect((await vm.executions.list()).map(({ status }) => status)).toEqual(["starting", "starting"]);
  await vm.executions.cancel("cancelled");
  expect(await cancelled).toMatchObject({ code: "ABORTED" });
  holder.kill();
  expect(text((await runs).stdout)).toBe("done\n");
  expect([readdirSync(agent.workspace), readFileSync(join(agent.workspace, "runs"), "utf8")]).toEqual([
    ["runs"],
    "x\n",
  ]);
});

test("when the keeper is killed, what was active is stopped, and a daemon runs on, writes on and can be cancelled", async () => {
  const args = ["--state-dir", folderForTest()];
  const first = await agentForTest({ args });
  const vm = await client(first.target);
  const beat = join(first.workspace, "beat");
  const server = "echo $$ > pid; while :; do echo request; : > beat; sleep 0.02; done";
  await vm.exec({ id: "server", command: "sh", args: ["-c", `sh -c '${server}' &`] });
  const active = await vm.spawn({ id: "active", ...SLEEP, detached: true });
  await first.kill("SIGKILL");
  const second = await agentForTest({ dir: first.dir, args });
  expect(await vm.executions.get("active")).toMatchObject({ status: "interrupted" });
  expect(isRunning(active.pid)).toBe(false);
  for (let count = 0; count < 2; count++) {
    rmSync(beat);
    await expect.poll(() => existsSync(beat)).toBe(true);
  }
  await second.crash();
  expect(await vm.executions.get("server")).toMatchObject({ status: "exited", hasSurvivors: true });
  expect(await vm.executions.cancel("server")).toMatchObject({ status: "exited", hasSurvivors: false });
  expect(isRunning(Number(readFileSync(join(first.workspace, "pid"), "utf8")))).toBe(false);
});

test("a setting can come from an inherited descriptor", async () => {
  const folder = folderForTest();
  const agent = [process.execPath, "--", builtFile("guestwire-agent.cjs"), "--listen", "stdio:", "--workspace", folder];
  writeFileSync(join(folder, "env"), "A=inherited");
  writeFileSync(join(folder, "start"), `exec '${agent.join("' '")}' --env-file /dev/fd/3 3< '${folder}/env'`);
  const vm = await client(`command:sh '${folder}/start'`);
  expect(text((await vm.exec({ command: "printenv", args: ["A"] })).stdout)).toBe("inherited\n");
});
