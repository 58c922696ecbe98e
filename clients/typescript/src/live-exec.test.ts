import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { failureOf, open, openThroughRelay, sh, sharedAgent } from "../fixtures/guest.ts";
import type { ExecSettings } from "./index.ts";

const agent = sharedAgent();
const lines = (last: number) => Array.from({ length: last }, (_, index) => `${index + 1}\n`).join("");

describe("the outcome is the same as without a callback", () => {
  const BOTH = "seq 1 300; seq 1 20 >&2";
  test.each<[string, string, ExecSettings]>([
    ["an exit code", "echo out; echo err >&2; exit 3", {}],
    ["a signal", "kill -9 $$", {}],
    ["input", "wc -c", { stdin: new Uint8Array(3 << 20) }],
    ["no input", "cat", {}],
    ["input that is not read", "true", { stdin: new Uint8Array(3 << 20) }],
    ["a child that holds the output", "sleep 5 & echo started", {}],
    ["a deadline", "sleep 60", { timeoutMs: 100 }],
    ["a folder that is missing", "true", { cwd: "/no/such" }],
    ["a limit that is too high", "true", { maxOutputBytes: 2 ** 40 }],
    ["output of exactly the limit", "printf 12345", { maxOutputBytes: 5 }],
    ["output past the limit", "printf 123456789; exec sleep 60", { maxOutputBytes: 5 }],
    ["a cut in one stream", BOTH, { maxOutputBytes: 201, onOverflow: "truncate" }],
    ["cuts in both", BOTH, { maxOutputBytes: 31, onOverflow: "truncate" }],
    ["a cut at the default limit", "seq 1 300000", { onOverflow: "truncate" }],
  ])("%s", async (_, line, options) => {
    const vm = await open(agent.target);
    const plain = ({ record, stdout, stderr, ...rest }) => ({
      ...rest,
      status: record.status,
      stdout: `${stdout}`,
      stderr: `${stderr}`,
    });
    const textual = (result) => plain({ ...result, stdout: result.stdoutText, stderr: result.stderrText });
    const outcome = (more: ExecSettings) =>
      vm.execShell(line, { login: false, ...options, ...more }).then(textual, ({ code, message, detail }) => {
        return { code, message, ...detail, executionId: undefined, result: detail.result && textual(detail.result) };
      });
    expect(await outcome({ onStdout: () => {} })).toEqual(await outcome({}));
    await vm.dispose();
  });
});

test("output comes while the program runs, in whole characters", async () => {
  const vm = await open(agent.target);
  const told: string[] = [];
  const script = String.raw`printf 'a\342\202'; until [ -e live ]; do sleep 0.02; done; printf '\254'; printf 'e\303' >&2`;
  const result = await vm.execScript(script, {
    onStdout: (text) => told.push(text) === 1 && vm.files.write("live", ""),
    onStderr: (text) => told.push(`stderr ${text}`),
  });
  expect(told.toSorted()).toEqual(["a", "stderr e", "stderr \ufffd", "€"]);
  expect(result.stdoutText).toBe("a€");
});

test("every byte comes once, through cuts", async () => {
  const { vm, relay } = await openThroughRelay(agent.target);
  const cuts = ["\n20000\n", "\n90000\n"].map((text) => relay.at({ direction: "down", text }, "cut"));
  let told = "";
  const result = await vm.exec({ ...sh("echo x >> runs; seq 1 100000"), onStdout: (text) => (told += text) });
  await Promise.race(cuts);
  expect([told === lines(100_000), result.stdoutText === told]).toEqual([true, true]);
  expect(readFileSync(join(agent.workspace, "runs"), "utf8")).toBe("x\n");
});

test("a slow callback holds the program back, and misses nothing", async () => {
  const vm = await open(agent.target);
  let [length, goOn] = [0, () => {}];
  const held = new Promise<void>((resolve) => (goOn = resolve));
  const onStdout = (text: string) => held.then(() => (length += text.length));
  const running = vm.exec({
    ...sh("head -c 30000000 /dev/zero; : > done"),
    name: "slow",
    onOverflow: "truncate",
    onStdout,
  });
  const unacknowledged = () =>
    vm.executions.get("slow").then(({ outputBytes, acknowledged }) => outputBytes - acknowledged);
  await expect.poll(unacknowledged).toBeGreaterThanOrEqual(vm.info.limits.windowBytes);
  expect(existsSync(join(agent.workspace, "done"))).toBe(false);
  goOn();
  expect((await running).truncated).toBe(true);
  expect(length).toBe(30_000_000);
});

test.each(["yes", "echo once; sleep 600"])(
  "a callback that throws stops %s, and its error is the call's",
  async (line) => {
    const vm = await open(agent.target);
    const error = new Error("enough");
    const onStdout = () => Promise.reject(error);
    await expect(vm.exec({ ...sh(line), name: "thrown", onOverflow: "truncate", onStdout })).rejects.toBe(error);
    expect((await vm.executions.get("thrown")).status).toBe("cancelled");
  },
);

test("an abort stops the program, and does not wait for a callback", async () => {
  const vm = await open(agent.target);
  const abort = new AbortController();
  const onStdout = () => new Promise(() => abort.abort());
  const failure = await failureOf(vm.exec({ ...sh("echo one; sleep 600"), onStdout, signal: abort.signal }));
  expect(failure).toMatchObject({ code: "ABORTED", started: "yes", result: { record: { status: "cancelled" } } });
  expect(failure.result.stdoutText).toBe("one\n");
});

test("a repeat under a chosen id gives the output again, and runs nothing", async () => {
  const vm = await open(agent.target);
  let told = "";
  const job = { ...sh("echo x >> repeats; cat repeats"), id: "chosen", onStdout: (text: string) => (told += text) };
  expect([(await vm.exec(job)).stdoutText, (await vm.exec(job)).stdoutText, told]).toEqual(["x\n", "x\n", "x\nx\n"]);
});
