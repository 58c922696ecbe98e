import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@guestwire/client";
import { startAgent } from "@guestwire/testing";
import { agentForTest, isRunning } from "@guestwire/testing/scoped";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { ProcessTable } from "../../os/proc.ts";

let agent;
let vm;
let keeperDescriptors;
beforeAll(async () => {
  agent = await startAgent();
  vm = await connect(agent.target);
  keeperDescriptors = descriptorsOf(agent.keeperPid);
});
afterAll(async () => {
  await vm.close();
  await agent.stop();
});

const descriptorsOf = (pid) => readdirSync(`/proc/${pid}/fd`).length;
const text = (bytes) => Buffer.from(bytes).toString();
const children = () =>
  [...ProcessTable.read().byPid.values()].filter(({ pid, parent }) => parent === agent.keeperPid && pid !== agent.pid);

/**
 * Creates a program whose execve blocks in the kernel, as it would on a dead network mount. It blocks because another
 * process holds a lease on the file.
 */
async function leasedProgram() {
  const path = join(agent.dir, "leased");
  copyFileSync("/bin/true", path);
  const holder = spawn("perl", [
    "-e",
    '$| = 1; $SIG{IO} = "IGNORE"; open F, "<", $ARGV[0]; fcntl(F, 1024, 1) or die $!; print 1; <STDIN>',
    path,
  ]);
  onTestFinished(() => void holder.kill());
  await once(holder.stdout, "data");
  return path;
}

test("starts that hang in the kernel stall nothing else, and can be stopped", async () => {
  const command = await leasedProgram();
  const ids = Array.from({ length: 8 }, (_, i) => `hung-${i}`);
  const hung = ids.map((id) => vm.exec({ id, command }).catch((error) => error));
  await expect.poll(() => children().length).toBe(ids.length);
  expect(text((await vm.execShell("echo fine", { login: false })).stdout)).toBe("fine\n");
  expect((await vm.executions.list({ statuses: ["starting"] })).map(({ id }) => id)).toEqual(ids);
  await expect(vm.exec({ command, timeoutMs: 50 })).rejects.toMatchObject({ code: "TIMED_OUT" });
  for (const id of ids) expect((await vm.executions.cancel(id)).status).toBe("cancelled");
  expect((await Promise.all(hung)).map(({ code }) => code)).toEqual(ids.map(() => "ABORTED"));
  await expect.poll(children).toEqual([]);
});

test("a deleted workspace is made again", async () => {
  rmSync(agent.workspace, { recursive: true });
  expect(text((await vm.exec({ command: "pwd" })).stdout)).toBe(`${agent.workspace}\n`);
});

test("with no descriptor left, calls say so, and processes are still found and stopped", async () => {
  const { pid, target } = await agentForTest();
  const own = await connect(target);
  onTestFinished(() => own.close());
  const { stdout, record } = await own.execShell("setsid sleep 600 >/dev/null 2>&1 & echo $!", { login: false });
  const setLimit = (soft) => execFileSync("prlimit", ["--pid", `${pid}`, `--nofile=${soft}:`]);
  const used = readdirSync(`/proc/${pid}/fd`).map(Number);
  setLimit([...used.keys(), used.length].find((fd) => !used.includes(fd)));

  const lacking = { detail: { errno: "EMFILE" }, message: expect.stringContaining("out of file descriptors") };
  await expect(own.exec({ command: "true" })).rejects.toMatchObject({ code: "START_FAILED", ...lacking });
  await expect(own.stats()).rejects.toMatchObject({ code: "IO_FAILED", ...lacking });
  for (const user of process.getuid() === 0 ? [undefined, "0"] : [undefined])
    await expect(own.files.read("/proc/version", { user })).rejects.toMatchObject({ detail: { errno: "EMFILE" } });
  expect(await own.executions.cancel(record.id)).toMatchObject({
    killed: [{ pid: Number(text(stdout)) }],
    survivors: [],
  });
  expect(isRunning(Number(text(stdout)))).toBe(false);
  setLimit(1024);
  expect((await own.exec({ command: "true" })).exit).toEqual({ kind: "exited", code: 0 });
});

test("one execution's daemon is never taken for another's", async () => {
  const daemon = async (prefix) => {
    const { stdout, record } = await vm.execShell(`${prefix} sleep 600 >/dev/null 2>&1 & echo $!`, { login: false });
    expect(record.hasSurvivors).toBe(true);
    return { id: record.id, pid: Number(text(stdout)) };
  };
  const [byMarker, bySession] = [await daemon("setsid"), await daemon("env -i")];
  await expect.poll(async () => (await vm.exec({ command: "true" })).record.hasSurvivors).toBe(false);
  await vm.executions.cancel(byMarker.id);
  expect([isRunning(byMarker.pid), isRunning(bySession.pid)]).toEqual([false, true]);
  expect(await vm.executions.cancel(bySession.id)).toMatchObject({
    status: "exited",
    hasSurvivors: false,
    killed: [{ pid: bySession.pid }],
  });
});

test("descriptors and children return to their baseline after 2,000 mixed runs", async () => {
  const before = descriptorsOf(agent.pid);
  const kinds = [
    () => vm.exec({ command: "cat", stdin: "x" }),
    () => vm.exec({ command: "missing" }).catch((error) => expect(error.code).toBe("START_FAILED")),
    () => vm.terminal({ command: "true" }).then((terminal) => terminal.result),
    () => vm.terminal({ command: "missing" }).catch((error) => expect(error.code).toBe("START_FAILED")),
    () => vm.execShell("sleep 0.01 >/dev/null 2>&1 &", { login: false }),
  ];
  await Promise.all(
    kinds
      .flatMap((kind) => [kind, kind])
      .map(async (kind) => {
        for (let i = 0; i < 200; i++) await kind();
      }),
  );
  await expect.poll(children).toEqual([]);
  await expect.poll(() => descriptorsOf(agent.pid)).toBe(before);
  await expect.poll(() => descriptorsOf(agent.keeperPid)).toBe(keeperDescriptors);
});
