// Tests what a client leaves behind, both in the agent and in its own process.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { builtFile } from "@guestwire/linux";
import { agentForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test, vi } from "vitest";
import { open, sh, sharedAgent } from "../fixtures/guest.ts";
import { connect } from "./index.ts";
import { DetachedInputs } from "./stream/detached-inputs.ts";

const MiB = 1024 * 1024;
const agent = sharedAgent();
const run = promisify(execFile);

test("dispose frees 300 unread streams with manual acks, so that another caller's Exec fits", async () => {
  const small = await agentForTest({ args: ["--memory-budget-bytes", String(24 * MiB)] });
  const [vm, other] = [await open(small.target), await open(small.target)];
  const unread = { command: "head", args: ["-c", "60000", "/dev/zero"], ack: "manual", stdin: false } as const;
  for (let count = 0; count < 300; count++) await (await vm.spawn(unread)).result;
  const large = { command: "head", args: ["-c", String(6 * MiB), "/dev/zero"], maxOutputBytes: 6 * MiB };
  await expect(other.exec(large)).rejects.toMatchObject({
    code: "QUOTA_EXCEEDED",
    detail: { limit: "memory_budget_bytes", started: "yes" },
  });
  await vm.dispose();
  const records = await other.executions.list();
  expect(records.filter(({ acknowledged, outputBytes }) => acknowledged < outputBytes)).toEqual([]);
  expect((await other.exec(large)).stdout.length).toBe(6 * MiB);
});

test("disposing of a child with manual acks frees its output", async () => {
  const vm = await open(agent.target);
  const child = await vm.spawn({ ...sh("seq 1000"), ack: "manual" });
  const { outputBytes } = await child.result;
  await child[Symbol.asyncDispose]();
  await expect.poll(async () => (await vm.executions.get(child.id)).acknowledged).toBe(outputBytes);
});

test("confirmed endings give way to newer records", async () => {
  const few = await agentForTest({ args: ["--max-finished", "8"] });
  const vm = await open(few.target);
  for (let count = 0; count < 40; count++) await vm.exec({ command: "true" });
  await expect.poll(async () => (await vm.executions.list()).length).toBe(8);
});

test.for(["started detached", "detached later"])("close delivers all input to a program that is %s", async (how) => {
  const vm = await open(agent.target);
  const file = join(agent.workspace, how);
  // The program begins to read after 2.5 s, which is longer than `close` waits for background work other than input.
  const reader = sh(`sleep 2.5; wc -c > "${how}"`);
  const child = await vm.spawn({ ...reader, stdin: new Uint8Array(12 * MiB), detached: how === "started detached" });
  await child.detach();
  await vm.close();
  await expect.poll(() => readFileSync(file, "utf8")).toBe(`${12 * MiB}\n`);
});

test("close says so when a detached program stops taking its input, and leaves it running", async () => {
  const [vm, other] = [await connect(agent.target), await open(agent.target)];
  const { id } = await vm.spawn({ command: "sleep", args: ["600"], stdin: new Uint8Array(12 * MiB), detached: true });
  onTestFinished(async () => void (await other.executions.cancel(id)));
  const { deliver } = DetachedInputs.prototype;
  const impatient = vi.spyOn(DetachedInputs.prototype, "deliver").mockImplementationOnce(function () {
    return deliver.call(this, 100);
  });
  onTestFinished(() => impatient.mockRestore());
  await expect(vm.close()).rejects.toMatchObject({ code: "TIMED_OUT", detail: { executionId: id, started: "yes" } });
  await expect(vm.refreshInfo()).rejects.toMatchObject({ code: "ABORTED" });
  expect(await other.executions.get(id)).toMatchObject({ status: "running", input: { ended: false } });
});

test("1,000 connections that are cut during calls leave memory flat", async () => {
  const caller = join(import.meta.dirname, "../fixtures/cut-caller.mjs");
  const { stdout } = await run(process.execPath, [
    "--expose-gc",
    caller,
    builtFile("index.js"),
    agent.socketPath,
    "1000",
  ]);
  expect(Number.parseInt(stdout, 10)).toBeLessThan(6 * MiB);
});
