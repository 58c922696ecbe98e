import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { connect } from "@guestwire/client";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { describe, expect, onTestFinished, test } from "vitest";

async function bash(script, options) {
  const vm = await connect((await agentForTest()).target);
  onTestFinished(() => vm.dispose());
  const { stdout, record } = await vm.exec({ command: "bash", args: ["-c", script], ...options });
  return { vm, record, lines: Buffer.from(stdout).toString().split("\n").slice(0, -1) };
}

test.each([
  ["starts a process for each line", 'while read -r l; do echo "$(date +%T) $l"; done', 2000],
  [
    "reads everything at once, and then works slowly",
    "perl -ne '$| = 1; select undef, undef, undef, 0.02; print'",
    100,
  ],
  ["calls system() for each line", `awk '{ system("sleep 0.02 </dev/null"); print }'`, 100],
  ["runs under timeout", "timeout 600 sh -c 'while read -r l; do sleep 0.02; echo $l; done'", 100],
  ["redirects its own input most of the time", "while read -r l; do { sleep 0.02; echo $l; } < /dev/null; done", 100],
  [
    "runs under a program that ignores SIGINT while it waits, as time(1) does",
    `perl -e 'exec @ARGV unless fork; $SIG{INT} = $SIG{QUIT} = "IGNORE"; wait' sh -c 'sleep 1; cat'`,
    100,
  ],
  ["begins late", "sleep 1; cat", 100],
  ["prints only after a pause at the end", 'all=$(cat); sleep 1; echo "$all"', 100],
  ["is a pipeline whose last stage is slow", "cat | cat | while read -r l; do sleep 0.02; echo $l; done", 100],
])("a filter that %s is part of the command", async (_, filter, count) => {
  const { lines, record } = await bash(`exec > >(${filter}); seq ${count}`);
  expect([lines.length, lines.at(-1).split(" ").at(-1)]).toEqual([count, String(count)]);
  expect(record).toMatchObject({ status: "exited", outputLeftOpen: false, truncated: false });
});

test.each(["timeout 600", "setsid --wait"])("the filter of a script under %s is waited for", async (wrapper) => {
  const script = "exec > >(while read -r l; do sleep 0.02; echo $l; done); seq 100";
  expect((await bash(`${wrapper} bash -c '${script}'; true`)).lines.length).toBe(100);
});

test.each([
  ["has read everything, and pauses", "", 'all=$(cat); sleep 1; echo "$all"'],
  ["runs under timeout", "timeout 600", "while read -r l; do sleep 0.1; echo $l; done"],
])("a filter on a named pipe that %s is waited for", async (_, wrapper, filter) => {
  const { lines, record } = await bash(`${wrapper} sh -c 'mkfifo p; (${filter}) < p & seq 10 > p'; true`);
  expect(lines.length).toBe(10);
  expect(record).toMatchObject({ outputLeftOpen: false, filterLeftRunning: false });
});

test("a filter is waited for though a daemon holds its input open", async () => {
  const { lines, record } = await bash("exec > >(while read -r l; do sleep 0.02; echo $l; done); sleep 600 & seq 100");
  expect(lines.length).toBe(100);
  expect(record).toMatchObject({ status: "exited", outputLeftOpen: true, truncated: false });
});

test.each([
  ["prints for ever", "while :; do echo tick; sleep 0.01; done &"],
  ["got its program from a pipe", "echo 'while :; do echo tick; sleep 0.01; done' | sh &"],
  ["is a daemon that was given input", `echo unread | setsid --fork sh -c 'while :; do echo tick; sleep 0.01; done';`],
  ["is a loop at the end of a background pipeline", "seq 5000 | while read -r l; do echo tick; sleep 0.1; done &"],
  ["keeps making pipes", "while :; do echo tick | { sleep 0.3; cat; }; done &"],
  ["prints through a filter", "exec > >(cat); while :; do echo tick; sleep 0.01; done &"],
  ["inherited the command's unread input", "perl -e 'exit if fork; $| = 1; print qq(tick\\n) while sleep 1';"],
])("a child that %s is not waited for, and what it prints later can be read", async (_, child) => {
  // If the agent waited for the child, the command would run into this timeout.
  const { vm, record } = await bash(`${child} echo up`, { stdin: "unread", timeoutMs: 25_000 });
  expect(record).toMatchObject({ status: "exited", outputLeftOpen: true, hasSurvivors: true, truncated: false });
  await expect
    .poll(async () => (await vm.executions.get(record.id)).outputBytes)
    .toBeGreaterThan(record.outputBytes + 4);
  const observer = await vm.attach(record.id, { readOnly: true, cursor: record.outputBytes });
  expect(await new Response(observer.stdout).text()).toMatch(/^(tick\n)+$/);
});

test("a filter that keeps its buffer for as long as a daemon lives is reported, and its output reaches the log", async () => {
  const { vm, lines, record } = await bash("exec > >(sed s/^/x/); until [ -e go ]; do sleep 0.1; done & seq 3");
  expect([lines, record.outputLeftOpen, record.filterLeftRunning]).toEqual([[], true, true]);
  await vm.files.write("go", "");
  await expect.poll(async () => (await vm.executions.get(record.id)).outputBytes).toBe(9);
});

test("a filter that cannot be told from a background job is reported", async () => {
  const { record } = await bash("trap '' INT QUIT; exec > >(while read -r l; do sleep 1; echo $l; done); seq 600");
  expect(record).toMatchObject({ status: "exited", outputLeftOpen: true, filterLeftRunning: true });
});

test("a filter that never takes what the program wrote is given up on, and the record says so", async () => {
  const { record } = await bash("exec > >(sleep 600); echo lost");
  expect(record).toMatchObject({ status: "exited", outputLeftOpen: true, truncated: true });
});

describe("a Cancel that arrives just after the exit, before the agent has looked for filters,", () => {
  const SLOW_FILTER = "while read -r l; do sleep 0.1; echo $l; done";

  async function cancelAtExit(script) {
    const vm = await connect((await agentForTest()).target);
    onTestFinished(() => vm.dispose());
    const child = await vm.spawn({ command: "bash", args: ["-c", script], afterExit: "leave", stdin: false });
    await vm.executions.wait(child.id, { untilExit: true });
    await vm.executions.cancel(child.id);
    return vm.executions.get(child.id);
  }

  // Each program exits only after its child has created `ready`. By then the child has the pipe as its stdin, which is
  // how the agent recognizes a filter.
  test.each([
    ["an anonymous pipe", `exec > >(: > ready; ${SLOW_FILTER}); seq 5000`],
    ["a named pipe", `mkfifo p; (: > ready; ${SLOW_FILTER}) < p & seq 5000 > p`],
  ])("cancels a command whose filter on %s is still at work", async (_, script) => {
    const record = await cancelAtExit(`${script}; until [ -e ready ]; do :; done`);
    expect(record).toMatchObject({ status: "cancelled", cause: "cancel", exit: { code: 0 }, hasSurvivors: false });
  });

  test("stops a background job, and leaves the status as exited", async () => {
    const record = await cancelAtExit(`seq 5000 | { : > ready; ${SLOW_FILTER}; } & until [ -e ready ]; do :; done`);
    expect(record).toMatchObject({ status: "exited", cause: null, hasSurvivors: false });
  });

  test("reports a filter that it stops with output still in its buffer", async () => {
    // The background `sleep` holds the filter's input open, so the agent stops waiting for the filter at its first
    // check.
    const filter = "read -r l; : > ready; read -r never; echo $l";
    const untilAsleep = "until [ -e ready ] && grep -q '^State:.S' /proc/$filter/status; do :; done";
    const record = await cancelAtExit(`exec > >(${filter}); filter=$!; sleep 600 & echo held; ${untilAsleep}`);
    expect(record).toMatchObject({ status: "exited", outputBytes: 0, filterLeftRunning: true });
  });

  /** Preloaded into an agent, this kills the serving process once, as soon as it has saved a deferred stop. */
  const DIE_AFTER_SAVING = `
    const { existsSync, writeFileSync } = require("node:fs");
    const { stringify } = JSON;
    JSON.stringify = (...args) => {
      const json = stringify(...args);
      if (json?.includes('"deferredStop"') && !existsSync(__dirname + "/died")) {
        writeFileSync(__dirname + "/died", "");
        process.nextTick(() => process.kill(process.pid, "SIGKILL"));
      }
      return json;
    };`;

  test.each([
    ["a filter", `exec > >(: > ready; ${SLOW_FILTER}); seq 5000;`, { status: "cancelled", cause: "cancel" }],
    ["a background job", "{ : > ready; sleep 600; } &", { status: "exited", cause: null }],
  ])("still stops %s if the serving process is killed before the check", async (_, script, ending) => {
    const preload = join(folderForTest(), "preload.cjs");
    writeFileSync(preload, DIE_AFTER_SAVING);
    const agent = await agentForTest({ env: { NODE_OPTIONS: `--require ${preload}` } });
    // This client does not repeat its Cancel, so only the saved stop can end the execution.
    const [caller, observer] = [await connect(agent.target, { reconnectMs: 0 }), await connect(agent.target)];
    onTestFinished(async () => void (await Promise.all([caller.close(), observer.close()])));
    const args = ["-c", `${script} until [ -e ready -a -e go ]; do sleep 0.02; done`];
    const { id, record } = await observer.spawn({ command: "bash", args, afterExit: "leave", detached: true });

    // The serving process is paused, so that it finds the exit and the Cancel together, however slow the machine is.
    process.kill(agent.pid, "SIGSTOP");
    writeFileSync(join(agent.workspace, "go"), "");
    await expect.poll(() => existsSync(`/proc/${record.pid}`)).toBe(false);
    const cancelled = caller.executions.cancel(id).catch((error) => error);
    await setTimeout(50);
    process.kill(agent.pid, "SIGCONT");

    expect(await cancelled).toMatchObject({ code: "UNAVAILABLE" });
    expect(await observer.executions.wait(id)).toMatchObject({ ...ending, exit: { code: 0 }, hasSurvivors: false });
  });
});
