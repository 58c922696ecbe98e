// One small guest runs out of one thing after another. Each time the error names it, and the same agent works on.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import { join } from "node:path";
import { json, text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { connect } from "@guestwire/client";
import { folderForTest } from "@guestwire/testing/scoped";
import { dial, parseTarget } from "@guestwire/transport";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { countProcesses, PATIENTLY, processes, sh } from "../test/guest.ts";
import { bundleInto, withRoot, writeBusybox } from "../test/images.ts";
import { createVM, type QemuVM } from "./index.ts";

const MiB = 1 << 20;
const shell = (line) => ({ command: "sh", args: ["-c", line] });
const saying = (words) => expect.stringContaining(words);

let vm: QemuVM;
let agent: { pid: number; instanceId: string; descriptors: number };
let keeper: { pid: number; descriptors: number };
let undo = async (): Promise<void> => {};
const descriptors = async (pid) => (await vm.files.list(`/proc/${pid}/fd`)).length;
const cgroups = async () => Number(await sh(vm, "find /sys/fs/cgroup -name 'execution-*' | wc -l"));

beforeAll(async () => {
  vm = await withRoot(async (rootfs) => {
    await writeBusybox(rootfs);
    await bundleInto(rootfs);
    return createVM({ rootfs, memoryBytes: 256 * MiB });
  });
  const keeperPid = Number(await sh(vm, "echo $PPID"));
  const { pid } = (await vm.stats()).agent;
  agent = { pid, instanceId: vm.info.instanceId, descriptors: await descriptors(pid) };
  keeper = { pid: keeperPid, descriptors: await descriptors(keeperPid) };
});
afterAll(() => vm?.dispose());

afterEach(async () => {
  await undo();
  expect((await vm.refreshInfo()).instanceId, vm.consoleTail(30)).toBe(agent.instanceId);
  expect(await sh(vm, "cat", { stdin: "well" })).toBe("well");
  expect(await text(await vm.terminal(shell("printf well")))).toBe("well");
  expect((await vm.stats()).agent.pid, vm.consoleTail(30)).toBe(agent.pid);
  for (const { pid, descriptors: before } of [agent, keeper])
    await expect.poll(() => descriptors(pid), PATIENTLY).toBeLessThanOrEqual(before);
  // The one that counts, and the one that is made ahead.
  await expect.poll(cgroups, PATIENTLY).toBeLessThanOrEqual(2);
  expect((await processes(vm)).filter(({ name, state }) => state === "Z" || name === "sleep")).toEqual([]);
});

/** Starts a shell line that prints when it has made its fault, and undoes it when its input ends, at `undo`. */
async function fault(line: string): Promise<void> {
  const child = await vm.spawn(shell(line));
  const writer = child.stdin.getWriter();
  await writer.write("\n");
  expect((await child.events().next()).value?.stream).toBe("stdout");
  undo = async () => {
    undo = async () => {};
    await writer.close();
    expect(await child.exit).toEqual({ kind: "exited", code: 0 });
  };
}

/** An execution that has ended, and left a daemon that only its cgroup can tell. */
async function leaveDaemon() {
  const { record, stdout } = await vm.exec(shell("setsid env -i /bin/sleep 1000 >/dev/null 2>&1 & echo $!"));
  const stopped = { killed: [{ pid: Number(Buffer.from(stdout)) }], survivors: [], hasSurvivors: false };
  return async () => expect(await vm.executions.cancel(record.id)).toMatchObject(stopped);
}

test("out of descriptors", async () => {
  const program = join(folderForTest(), "deprive");
  execFileSync(process.env.CC ?? "cc", [
    "-static",
    "-s",
    "-o",
    program,
    join(import.meta.dirname, "../test/deprive.c"),
  ]);
  await vm.files.copyIn(program, "/tmp/deprive");
  const stopDaemon = await leaveDaemon();
  await fault(`exec /tmp/deprive ${agent.pid}`);

  const lacking = { detail: { errno: "EMFILE" }, message: saying("out of file descriptors") };
  await expect(vm.exec({ command: "true" })).rejects.toMatchObject({ code: "START_FAILED", ...lacking });
  await expect(vm.terminal()).rejects.toMatchObject({ code: "START_FAILED", ...lacking });
  await expect(vm.stats()).rejects.toMatchObject({ code: "IO_FAILED", ...lacking });
  await expect(vm.files.write("file", "")).rejects.toMatchObject({ code: "IO_FAILED", detail: { errno: "EMFILE" } });
  const newcomer = connect(vm.target, { waitMs: PATIENTLY.timeout });
  // Long enough for the agent to look at its cgroups, and it must not take one that it cannot read for empty.
  await setTimeout(2500);
  await stopDaemon();
  await undo();
  await (await newcomer).close();
});

test("out of pids", async () => {
  const stopDaemon = await leaveDaemon();
  const limit = "/proc/sys/kernel/threads-max";
  await fault(`read go; most=$(cat ${limit}); echo 20 >${limit}; echo made; read go; echo $most >${limit}`);
  const starts = Array.from({ length: 8 }, () => vm.exec({ command: "true" }).catch((error) => error));
  for (const error of await Promise.all(starts)) {
    const detail = { errno: "EAGAIN", started: "no" };
    expect(error).toMatchObject({ code: "START_FAILED", detail, message: saying("out of processes") });
  }
  // Threads for file calls end when they have been idle this long, and no new one could be made.
  await setTimeout(7000);
  expect(await vm.files.readText("/proc/sys/kernel/threads-max")).toBe("20\n");
  await stopDaemon();
});

test("out of terminals", async () => {
  const first = await vm.terminal({ command: "cat" });
  const limit = "/proc/sys/kernel/pty/max";
  await fault(`read go; most=$(cat ${limit}); echo 1 >${limit}; echo made; read go; echo $most >${limit}`);
  await expect(vm.terminal()).rejects.toMatchObject({
    code: "START_FAILED",
    detail: { step: "terminal", errno: "ENOSPC" },
    message: saying("out of terminals"),
  });
  expect(await sh(vm, "echo pipes")).toBe("pipes");
  await first.write("still\n\x04");
  expect(await text(first)).toBe("still\r\nstill\r\n");
});

test("out of memory, while another execution streams", async () => {
  const bystander = await vm.spawn(shell("read go; seq 1 100000"));
  const hog = vm.exec(shell("exec tail -n 1 </dev/zero"));
  await bystander.stdin.getWriter().write("\n");
  expect((await text(bystander.stdout)).split("\n")).toHaveLength(100_001);
  expect(await hog).toMatchObject({ exit: { signal: "SIGKILL" }, record: { cause: "out_of_memory" } });
});

test("a full disk under the workspace", async () => {
  await sh(vm, "mount -t tmpfs -o size=1m disk /workspace; cd /workspace; printf old >file; cat /dev/zero >fill; :");
  const full = { code: "IO_FAILED", detail: { errno: "ENOSPC" }, message: saying("no space left") };
  for (const size of [1, 3 * MiB]) {
    for (const name of ["file", "new"])
      await expect(vm.files.write(name, new Uint8Array(size))).rejects.toMatchObject(full);
  }
  expect(await sh(vm, "ls -A; cat file")).toBe("file\nfill\nold");
  await vm.files.remove("fill");
  await vm.files.write("file", "new");
  expect(await sh(vm, "cat file; cd /; umount -l /workspace")).toBe("new");
});

test("no room for a script", async () => {
  await sh(vm, "mount -t tmpfs -o size=4k memory /dev/shm");
  await expect(vm.execScript("#".repeat(8192))).rejects.toMatchObject({
    code: "START_FAILED",
    detail: { errno: "ENOSPC" },
    message: saying("cannot store the script"),
  });
  expect(await sh(vm, "ls -A /dev/shm; umount /dev/shm")).toBe("");
});

test("a full disk under the agent's state", async () => {
  const running = await vm.spawn(shell("read go; exit 3"));
  await sh(vm, "mount -o remount,size=4m /run; cat /dev/zero >/run/fill; :");
  // The journal's last page has room for a few more, and then an id that could not be remembered is refused.
  const runUntilRefused = async () => {
    for (let count = 0; count < 200; count++) await vm.exec({ id: `chosen-${count}`, command: "true" });
  };
  await expect(runUntilRefused()).rejects.toMatchObject({
    code: "IO_FAILED",
    detail: { errno: "ENOSPC", started: "no" },
    message: saying("state directory"),
  });
  expect(await sh(vm, "echo serving")).toBe("serving");
  await running.stdin.getWriter().write("\n");
  expect(await running.exit).toEqual({ kind: "exited", code: 3 });
  await vm.files.remove("/run/fill");
  await sh(vm, "mount -o remount,size=50% /run");
});

test("a stopped program can be continued, and cannot outlast a stop", async () => {
  const stopped = async (options) => {
    const child = await vm.spawn({ ...shell("trap 'exit 7' TERM; kill -STOP $$; echo continued"), ...options });
    const state = async () => (await processes(vm)).find(({ pid }) => pid === child.pid)?.state;
    await expect.poll(state, PATIENTLY).toBe("T");
    expect((await vm.executions.get(child.id)).status).toBe("running");
    return child;
  };
  const continued = await stopped({});
  await continued.kill("SIGCONT");
  expect(await text(continued.stdout)).toBe("continued\n");
  const cancelled = await stopped({ killGraceMs: 600_000 });
  expect(await cancelled.cancel()).toMatchObject({ status: "cancelled", exit: { code: 7 } });
});

test("an agent that was stopped for longer than its caller waits loses nothing", async () => {
  const events = [];
  const impatient = await connect(vm.target, { silenceMs: 4000, onConnection: ({ state }) => events.push(state) });
  const { stdout } = await impatient.exec(
    shell("echo x >>/tmp/once; killall -STOP guestwire-agent; sleep 12; killall -CONT guestwire-agent; cat /tmp/once"),
  );
  await impatient.close();
  expect([Buffer.from(stdout).toString(), events[0], events.at(-1)]).toEqual(["x\n", "lost", "restored"]);
});

test("a deleted workspace is named as missing, and the next command makes it again", async () => {
  const inside = await vm.spawn(shell("read go; echo alive"));
  await sh(vm, "rm -r /workspace");
  await expect(vm.exec({ command: "true", cwd: "/workspace" })).rejects.toMatchObject({
    code: "START_FAILED",
    detail: { step: "cwd", errno: "ENOENT", path: "/workspace" },
  });
  await expect(vm.files.write("file", "")).rejects.toMatchObject({ code: "NOT_FOUND", message: saying("/workspace") });
  expect(await sh(vm, "pwd")).toBe("/workspace");
  await vm.files.write("file", "written");
  expect(await sh(vm, "cat /workspace/file")).toBe("written");
  await inside.stdin.getWriter().write("\n");
  expect(await text(inside.stdout)).toBe("alive\n");
});

test("256 MiB: the limits are smaller, and a request past them is refused", async () => {
  const { memoryBudgetBytes, maxExecStdinBytes, maxExecOutputBytes } = vm.info.limits;
  expect(memoryBudgetBytes).toBeLessThanOrEqual(64 * MiB);
  await expect(vm.exec({ command: "cat", maxOutputBytes: 64 * MiB })).rejects.toMatchObject({
    code: "INVALID_ARGUMENT",
    detail: { limit: "max_exec_output_bytes", limitValue: maxExecOutputBytes },
  });
  await expect(vm.exec({ command: "cat", stdin: new Uint8Array(64 * MiB) })).rejects.toMatchObject({
    message: expect.stringMatching(/max_(message|exec_stdin)_bytes/),
  });
  const stdin = Buffer.alloc(Math.min(maxExecStdinBytes, maxExecOutputBytes), "guestwire");
  const { stdout } = await vm.exec({ command: "cat", stdin, maxOutputBytes: stdin.length });
  expect(stdin.equals(stdout)).toBe(true);
});

test("256 MiB: the largest request and result pass in JSON too", async () => {
  const size = Math.min(vm.info.limits.maxExecStdinBytes, vm.info.limits.maxExecOutputBytes);
  const stdin = Buffer.alloc(size, "guestwire").toString("base64");
  const socket = await dial(parseTarget(vm.target));
  const call = request("http://agent/guestwire.v1.ProcessService/Exec", {
    method: "POST",
    headers: { "content-type": "application/json" },
    createConnection: () => socket,
  }).end(JSON.stringify({ id: "json", command: "cat", stdin, maxOutputBytes: size }));
  const [response] = await once(call, "response");
  const { stdout, message } = await json(response);
  expect({ whole: stdout === stdin, message }).toEqual({ whole: true });
});

test("256 MiB: readers that stall on more than it has hold their programs back, and lose nothing", {
  timeout: 1_800_000,
}, async () => {
  const { oomKills } = await vm.stats();
  const [count, bytes] = [40, 7 * MiB];
  const start = { command: "head", args: ["-c", `${bytes}`, "/dev/zero"], ack: "manual", stdin: false } as const;
  const children = await Promise.all(Array.from({ length: count }, () => vm.spawn(start)));
  const { memoryBudgetBytes } = vm.info.limits;
  // Windows stop growing at five eighths of the budget, so that the rest is left for other callers.
  await expect
    .poll(async () => (await vm.stats()).agent.budgetUsedBytes, PATIENTLY)
    .toBeGreaterThan(memoryBudgetBytes * 0.55);
  expect((await vm.exec({ command: "head", args: ["-c", `${MiB}`, "/dev/zero"] })).stdout.length).toBe(MiB);
  expect(await countProcesses(vm, "head")).toBe(count);
  const read = async (child) => {
    let total = 0;
    for await (const event of child.events()) {
      total += event.bytes.length;
      child.ack(event.cursor);
    }
    return [total, await child.exit];
  };
  expect(await Promise.all(children.map(read))).toEqual(children.map(() => [bytes, { kind: "exited", code: 0 }]));
  expect((await vm.stats()).oomKills).toBe(oomKills);
});
