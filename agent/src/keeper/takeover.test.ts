// Tests that the next serving process takes over from a killed one. Each test covers one piece of state.
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@guestwire/client";
import { signalPid } from "@guestwire/testing";
import { agentForTest, folderForTest, isRunning } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";

const text = (bytes) => Buffer.from(bytes).toString();
const shell = (line, more = {}) => ({ command: "sh", args: ["-c", line], ...more });

async function client(target, options?) {
  const vm = await connect(target, options);
  onTestFinished(() => vm.close());
  return vm;
}

async function guest(args = []) {
  const agent = await agentForTest({ args });
  const inWorkspace = (name) => join(agent.workspace, name);
  return { agent, vm: await client(agent.target), inWorkspace };
}

test.each([[[]], [["--state-dir"]]])("an exit while no process serves is the kernel's own, with %j", async (flag) => {
  const { agent, vm, inWorkspace } = await guest(flag.flatMap((name) => [name, folderForTest()]));
  const waits = "until [ -e go ]; do sleep 0.01; done; echo out; echo err >&2";
  const coded = await vm.spawn(shell(`${waits}; exit 200`));
  const signalled = await vm.spawn(shell(`${waits}; kill -40 $$`));
  signalPid(agent.pid, "SIGSTOP");
  writeFileSync(inWorkspace("go"), "");
  await expect.poll(() => [coded.pid, signalled.pid].map(isRunning)).toEqual([false, false]);
  const endedBy = Date.now();
  await agent.crash();
  expect(new Date((await coded.result).finishedAt).getTime()).toBeLessThanOrEqual(endedBy + 20);
  expect([await coded.exit, await signalled.exit]).toMatchObject([
    { code: 200 },
    { kind: "signaled", signalNumber: 40 },
  ]);
  expect([await new Response(coded.stdout).text(), await new Response(coded.stderr).text()]).toEqual([
    "out\n",
    "err\n",
  ]);
  expect((await client(agent.target)).info.instanceId).toBe(vm.info.instanceId);
});

test("results, history and used ids are kept with no state directory", async () => {
  const { agent, vm, inWorkspace } = await guest();
  const counted = (id) => shell(`echo x >> ${id}; seq 100000`, { id });
  const first = await vm.exec(counted("kept"));
  await vm.exec(counted("released"));
  await vm.executions.release("released");
  await vm.executions.cancel("barred");
  await vm.spawn({ ...counted("detached"), detached: true });
  await vm.executions.wait("detached");
  const records = await vm.executions.list();
  await agent.crash("SIGTERM");
  expect(await vm.executions.list()).toEqual(records);
  expect(text((await vm.exec(counted("kept"))).stdout)).toBe(text(first.stdout));
  expect(await new Response((await vm.attach("detached", { readOnly: true })).stdout).text()).toBe(text(first.stdout));
  await expect(vm.exec(counted("released"))).rejects.toMatchObject({ code: "EXPIRED" });
  await expect(vm.exec(counted("barred"))).rejects.toMatchObject({ code: "ABORTED" });
  expect(["kept", "released"].map((name) => readFileSync(inWorkspace(name), "utf8"))).toEqual(["x\n", "x\n"]);
});

test("an owner stays the owner, and one that was replaced stays replaced", async () => {
  const { agent, vm } = await guest();
  const replaced = await vm.spawn({ id: "job", command: "cat" });
  const owner = await vm.attach("job", { takeover: true });
  await expect(replaced.result).rejects.toMatchObject({ code: "ALREADY_ATTACHED" });
  await agent.crash();
  await expect(vm.attach("job", { ownerKey: replaced.ownerKey })).rejects.toMatchObject({ code: "ALREADY_ATTACHED" });
  await new Blob(["mine"]).stream().pipeTo(owner.stdin);
  expect(await new Response(owner.stdout).text()).toBe("mine");
  expect(await owner.result).toMatchObject({ ownerEpoch: 2, exit: { code: 0 } });
});

test("a deadline and an owner's absence are counted through one restart after another", async () => {
  const { agent, vm } = await guest();
  const other = await connect(agent.target);
  await other.spawn({ id: "abandoned", command: "sleep", args: ["600"], abandonAfterMs: 1500 });
  await other.close();
  await vm.spawn({ id: "late", command: "sleep", args: ["600"], timeoutMs: 1500, detached: true });
  const active = async () => (await vm.executions.list({ statuses: ["running", "cancelling"] })).length;
  while ((await active()) > 0) await agent.crash();
  expect(await vm.executions.list()).toMatchObject([{ cause: "abandoned" }, { cause: "timeout" }]);
  expect((await vm.executions.get("late")).usage.wallMs).toBeGreaterThanOrEqual(1500);
});

test("a stop goes on to its SIGKILL, and sends no second SIGTERM", async () => {
  const { agent, vm } = await guest();
  const stubborn = '$| = 1; $SIG{TERM} = sub { print "term\\n" }; print "ready\\n"; sleep 1 while 1';
  const child = await vm.spawn({ command: "perl", args: ["-e", stubborn], killGraceMs: 1500 });
  const events = child.events()[Symbol.asyncIterator]();
  await events.next();
  await vm.executions.cancel(child.id, { wait: false });
  expect(text((await events.next()).value.bytes)).toBe("term\n");
  await agent.crash();
  expect((await events.next()).done).toBe(true);
  expect(await child.result).toMatchObject({
    cause: "cancel",
    exit: { signal: "SIGKILL" },
    killed: [{ name: "perl" }],
  });
});

test("a terminal can still be resized, interrupted and hung up", async () => {
  const { agent, vm } = await guest();
  const term = await vm.terminal(shell("trap 'stty size' INT; echo ready; while :; do sleep 0.05; done"));
  let seen = "";
  const reading = (async () => {
    for await (const bytes of term) seen += text(bytes);
  })();
  await expect.poll(() => seen).toContain("ready");
  await agent.crash();
  await term.resize(101, 33);
  await term.write("\x03");
  await expect.poll(() => seen).toContain("33 101");
  await term.close();
  await reading;
  expect(await term.exit).toMatchObject({ signal: "SIGHUP" });
});

test("a daemon runs on, its later output is kept, and it is still its execution's", async () => {
  const { agent, vm, inWorkspace } = await guest();
  const daemon = "echo $$ > pid; until [ -e go ]; do sleep 0.01; done; echo later; exec sleep 600";
  const { record } = await vm.exec(shell(`echo first; env -i setsid sh -c '${daemon}' &`));
  await agent.crash();
  writeFileSync(inWorkspace("go"), "");
  await expect.poll(async () => (await vm.executions.get(record.id)).outputBytes).toBe(12);
  await agent.crash();
  const { events } = await vm.executions.readOutput(record.id);
  expect(events.map(({ bytes }) => text(bytes)).join("")).toBe("first\nlater\n");
  const pid = Number(readFileSync(inWorkspace("pid"), "utf8"));
  expect((await vm.executions.cancel(record.id)).killed).toMatchObject([{ pid }]);
  expect(isRunning(pid)).toBe(false);
});

test("a program that dies with its parent does not die with the serving process", async () => {
  const { agent, vm } = await guest();
  const child = await vm.spawn({ command: "setpriv", args: ["--pdeathsig", "KILL", "cat"] });
  await expect.poll(() => readFileSync(`/proc/${child.pid}/comm`, "utf8")).toBe("cat\n");
  await agent.crash();
  await child.stdin.close();
  expect(await child.exit).toEqual({ kind: "exited", code: 0 });
});

test("settings, defaults, a renewed token and a chosen port stay, whatever has become of their files", async () => {
  const files = { token: "first-token", env: "FROM_FILE=a", config: '{"maxRunning": 7}' };
  const folder = folderForTest();
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  const flags = ["--token-file", `${folder}/token`, "--env-file", `${folder}/env`, "--config", `${folder}/config`];
  const agent = await agentForTest({ args: ["--listen", "tcp:127.0.0.1:0", ...flags] });
  const tcp = agent.addresses[1].replace("tcp:", "http://");
  rmSync(folder, { recursive: true });
  await agent.crash();
  const vm = await client(tcp, { token: "first-token" });
  await vm.restored({ token: "second-token", defaults: { env: { SET: "b" } } });
  const { instanceId } = (await client(tcp, { token: "second-token" })).info;
  await agent.crash();
  await expect(client(tcp, { token: "first-token" })).rejects.toMatchObject({ code: "UNAUTHENTICATED" });
  const later = await client(tcp, { token: "second-token" });
  expect(later.info).toMatchObject({ instanceId, limits: { maxRunning: 7 } });
  expect(text((await later.exec({ command: "printenv", args: ["FROM_FILE", "SET"] })).stdout)).toBe("a\nb\n");
});

test("a second agent cannot take the socket while the first has no serving process", async () => {
  const { agent } = await guest();
  signalPid(agent.keeperPid, "SIGSTOP");
  const restarted = agent.crash();
  await expect(agentForTest({ dir: agent.dir })).rejects.toThrow("EADDRINUSE");
  signalPid(agent.keeperPid, "SIGCONT");
  await restarted;
  await agent.kill("SIGTERM");
  expect([agent.process.exitCode, existsSync(agent.socketPath)]).toEqual([0, false]);
});
