import { readFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@guestwire/client";
import { agentForTest, isRunning } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";

async function guest(options?) {
  const agent = await agentForTest(options);
  const vm = await connect(agent.target);
  onTestFinished(() => vm.close());
  const sh = (line, more = {}) => vm.execShell(line, { login: false, ...more });
  return { agent, vm, sh };
}

/**
 * A shell line that leaves behind a child in a new session, with an empty environment. It prints the child's pid and
 * exits once the child is in that state.
 */
const HIDE = `mkfifo ready; (env -i setsid sh -c 'echo $$ > ready; exec env -i sleep 600' > /dev/null 2>&1 &); cat ready; rm ready`;
const pidOf = ({ stdout }) => Number(Buffer.from(stdout));

test("an orphan with no session and no environment is its own execution's, and no other's", async () => {
  const { vm, sh } = await guest();
  const bystander = await vm.spawn({ command: "cat", stdin: "pipe" });
  const hider = await sh(HIDE);
  expect(hider.record.hasSurvivors).toBe(true);
  const unrelated = await vm.exec({ command: "true" });
  expect(unrelated.record.hasSurvivors).toBe(false);
  await vm.executions.release(unrelated.record.id);
  expect((await vm.executions.cancel(bystander.id)).killed.map(({ pid }) => pid)).not.toContain(pidOf(hider));

  expect(await vm.executions.cancel(hider.record.id)).toMatchObject({ killed: [{ pid: pidOf(hider) }] });
  expect(isRunning(pidOf(hider))).toBe(false);
});

test("an orphan that cannot be traced counts for nobody", async () => {
  const { vm, sh } = await guest();
  await sh(HIDE, { limits: { rlimits: { rss: Infinity } } });
  expect((await vm.exec({ command: "true" })).record.hasSurvivors).toBe(false);
});

test("with its rlimits reset, an orphan is still known by its variable or its session", async () => {
  const { vm, sh } = await guest();
  for (const prefix of ["setsid", "env -i"]) {
    const line = `mkfifo ready; ${prefix} sh -c 'echo $$ > ready; sleep 600; :' > /dev/null 2>&1 & cat ready; rm ready`;
    const result = await sh(line, { limits: { rlimits: { rss: Infinity } } });
    expect(result.record.hasSurvivors).toBe(true);
    await vm.executions.cancel(result.record.id);
    expect(isRunning(pidOf(result))).toBe(false);
  }
});

test("a daemon that hands over to its child stays a survivor, and its threads are not listed", async () => {
  const { agent, vm, sh } = await guest();
  const child = `'${process.execPath}' -e 'console.log(process.pid); setInterval(() => {}, 1000)' > pid`;
  const first = await sh(`mkfifo go; : > pid; (read _ < go; ${child} &) > /dev/null 2>&1 & echo $!`);
  await sh("echo > go");
  await expect.poll(() => isRunning(pidOf(first))).toBe(false);
  const read = () => readFileSync(join(agent.workspace, "pid"), "utf8");
  await expect.poll(read, { timeout: 60_000 }).toContain("\n");
  expect((await vm.executions.get(first.record.id)).hasSurvivors).toBe(true);
  expect((await vm.executions.cancel(first.record.id)).killed).toMatchObject([{ pid: Number(read()) }]);
});
