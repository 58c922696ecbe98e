import { createClient } from "@connectrpc/connect";
import { connect } from "@guestwire/client";
import { createTransport, ProcessService } from "@guestwire/client/proto";
import { agentForTest, isRunning } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";

const MiB = 2 ** 20;

async function smallAgent(...args) {
  const { target } = await agentForTest({ args });
  const vm = await connect(target);
  onTestFinished(() => vm.close());
  return Object.assign(vm, { target });
}

const zeros = (bytes, more) => ({ command: "head", args: ["-c", String(bytes), "/dev/zero"], ...more });

async function kept(vm, id) {
  const { outputBytes, retainedFrom } = await vm.executions.get(id);
  return outputBytes - retainedFrom;
}

const budgetUsed = async (vm) => (await vm.stats()).agent.budgetUsedBytes;

test("under pressure results that have arrived go first, then history, and unacknowledged output never", async () => {
  const vm = await smallAgent("--memory-budget-bytes", String(16 * MiB), "--window-bytes", String(8 * MiB));
  const hold = async (id, bytes) => {
    const child = await vm.spawn(zeros(bytes, { id, ack: "manual" }));
    await child.result;
  };
  await vm.spawn(zeros(2 * MiB, { id: "history", detached: true }));
  await vm.executions.wait("history");
  // This Exec uses a second client, because closing a client makes it confirm the results that it has received.
  const other = await connect(vm.target);
  await other.exec(zeros(3 * MiB, { id: "result", maxOutputBytes: 3 * MiB }));
  await other.dispose();
  await hold("first", 6 * MiB);
  expect([await kept(vm, "result"), await kept(vm, "history")]).toEqual([0, 2 * MiB]);
  await expect(vm.exec(zeros(3 * MiB, { id: "result" }))).rejects.toMatchObject({ code: "EXPIRED" });
  await hold("second", 3 * MiB);
  expect(await kept(vm, "history")).toBeLessThan(MiB);

  // The budget is now too full for any window to grow. A stream must still flow, and an Exec's result must still fit.
  const flowing = await vm.spawn(zeros(20 * MiB));
  expect((await new Response(flowing.stdout).arrayBuffer()).byteLength).toBe(20 * MiB);
  expect((await vm.exec(zeros(MiB))).stdout.length).toBe(MiB);
  expect([await kept(vm, "first"), await kept(vm, "second")]).toEqual([6 * MiB, 3 * MiB]);
});

test("finished records are evicted to make room for a running Exec's result", async () => {
  const vm = await smallAgent("--memory-budget-bytes", String(4 * MiB));
  for (let i = 0; i < 300; i++) await vm.exec({ command: "true", args: ["x".repeat(100_000)] });
  expect((await vm.exec(zeros(200_000))).stdout.length).toBe(200_000);
});

test("an Exec with a limit that cannot be reserved neither waits for ever nor costs others their endings", async () => {
  const vm = await smallAgent("--memory-budget-bytes", String(16 * MiB));
  await vm.spawn({ id: "job", command: "false", detached: true });
  for (let i = 0; i < 26; i++) await vm.spawn({ command: "sleep", args: ["600"] });
  let large;
  const running = vm
    .exec(zeros(200_000, { maxOutputBytes: 4 * MiB, timeoutMs: 30_000 }))
    .then((each) => (large = each));
  while (!(await Promise.race([running, vm.exec(zeros(100_000)).then(() => large)])));
  expect(large.stdout.length).toBe(200_000);
  await expect(
    vm.exec({ command: "cat", stdin: new Uint8Array(4 * MiB), signal: AbortSignal.timeout(1000) }),
  ).rejects.toThrow();
  expect((await vm.executions.get("job")).exit).toEqual({ kind: "exited", code: 1 });
});

test("results that nobody confirms leave room for a live log, and the oldest are kept", async () => {
  const vm = await smallAgent("--memory-budget-bytes", String(16 * MiB));
  const transport = createTransport(vm.target);
  onTestFinished(() => transport.close());
  const exec = (id) => createClient(ProcessService, transport).exec(zeros(MiB, { id, willConfirm: true }));
  for (let i = 0; i < 12; i++) await exec(`unconfirmed-${i}`);
  await vm.spawn(zeros(4 * MiB, { id: "job", detached: true }));
  await vm.executions.wait("job");
  expect(await kept(vm, "job")).toBe(4 * MiB);
  expect((await exec("unconfirmed-0")).stdout.length).toBe(MiB);
});

test("results that do not all fit at once wait for memory, and all arrive whole", async () => {
  const vm = await smallAgent("--memory-budget-bytes", String(16 * MiB));
  const results = await Promise.all(Array.from({ length: 40 }, () => vm.exec(zeros(MiB))));
  expect(results.map(({ stdout }) => stdout.length)).toEqual(results.map(() => MiB));
});

test("beside unread streams an Exec fails by naming the budget, and disposing of them frees it", async () => {
  const vm = await smallAgent("--memory-budget-bytes", String(8 * MiB), "--max-running", "300");
  const hoarder = await connect(vm.target);
  const hoard = () => hoarder.spawn(zeros(10 * MiB, { ack: "manual", stdin: false }));
  const children = [];
  for (let child = await hoard(); child; child = await hoard().catch(() => undefined)) children.push(child);
  // Releasing three executions frees enough of the budget to start an Exec, but not enough to hold its result.
  for (const child of children.slice(-3)) {
    await child.cancel();
    await vm.executions.release(child.id);
  }
  await expect(vm.exec(zeros(MiB))).rejects.toMatchObject({
    code: "QUOTA_EXCEEDED",
    message: expect.stringContaining("memory_budget_bytes"),
    detail: { limit: "memory_budget_bytes", started: "yes" },
  });
  const cut = await vm.exec(zeros(MiB, { onOverflow: "truncate" }));
  expect(cut.record).toMatchObject({ status: "exited", truncated: true, outputBytes: MiB });
  await hoarder.dispose();
  expect((await vm.exec(zeros(MiB))).stdout.length).toBe(MiB);
});

test("a start whose output and input credit cannot be covered is refused, and the budget comes back whole", async () => {
  const vm = await smallAgent("--memory-budget-bytes", String(4 * MiB), "--max-running", "100");
  const fill = async () => {
    const children = [];
    for (;;) {
      const child = await vm.spawn({ command: "sleep", args: ["600"] }).catch((error) => error);
      if (child instanceof Error) {
        expect(child).toMatchObject({
          code: "QUOTA_EXCEEDED",
          detail: { limit: "memory_budget_bytes", started: "no" },
        });
        for (const { stdin } of children) await stdin.getWriter().write(new Uint8Array(256 * 1024));
        expect(await budgetUsed(vm)).toBeLessThanOrEqual(4 * MiB);
        await Promise.all(children.map((each) => each.cancel()));
        return children.length;
      }
      children.push(child);
    }
  };
  expect(await fill()).toBe(8);
  for (let i = 0; i < 20; i++) {
    await vm.exec({ command: "cat", stdin: new Uint8Array(100_000) });
    await vm.exec({ command: "missing", stdin: "x" }).catch(() => {});
    const child = await vm.spawn({ command: "cat", stdin: new Uint8Array(400_000) });
    await new Response(child.stdout).arrayBuffer();
  }
  expect(await fill()).toBe(8);
});

test("what programs leave in pipes that they enlarged is taken only as memory allows, and none of it is lost", async () => {
  const vm = await smallAgent("--memory-budget-bytes", String(4 * MiB), "--window-bytes", "65536");
  const script = `fcntl(STDOUT, 1031, ${MiB}) or die $!; select undef, undef, undef, 0.05 until -e "go"; print "x" x ${MiB}`;
  const start = () => vm.spawn({ command: "perl", args: ["-e", script], ack: "manual", stdin: false });
  const children = await Promise.all(Array.from({ length: 16 }, start));
  await vm.files.write("go", "");
  await expect.poll(() => children.filter(({ pid }) => isRunning(pid))).toEqual([]);
  expect(await budgetUsed(vm)).toBeLessThan(10 * MiB);
  const read = async (child) => {
    let bytes = 0;
    for await (const event of child.events()) {
      bytes += event.bytes.length;
      child.ack(event.cursor);
    }
    return [bytes, (await child.result).exit];
  };
  expect(await Promise.all(children.map(read))).toEqual(children.map(() => [MiB, { kind: "exited", code: 0 }]));
});

test("a generated id is forgotten once its time has passed, and a chosen one is not", async () => {
  const vm = await smallAgent("--id-memory-ms", "200");
  await vm.exec({ id: "chosen", command: "true" });
  await vm.executions.release("chosen");
  const { record } = await vm.exec({ command: "true" });
  await vm.executions.release(record.id);
  await expect.poll(() => vm.executions.get(record.id).catch((error) => error.code)).toBe("NOT_FOUND");
  await expect(vm.exec({ id: "chosen", command: "true" })).rejects.toMatchObject({ code: "EXPIRED" });
});

test("with the budget spent, every execution can still be listed", async () => {
  const vm = await smallAgent("--memory-budget-bytes", String(8 * MiB), "--max-running", "300");
  const start = () => vm.spawn({ command: "sh", args: ["-c", "sleep 600", "x".repeat(5000)], detached: true });
  let count = 0;
  while (await start().catch(() => undefined)) count++;
  expect((await vm.executions.list()).length).toBe(count);
});

test("a flood of commands spares a detached job's ending", async () => {
  const vm = await smallAgent("--max-finished", "8");
  await vm.spawn({ id: "job", command: "false", detached: true });
  await vm.executions.wait("job");
  for (let i = 0; i < 40; i++) await vm.exec({ command: "true" });
  await expect.poll(async () => (await vm.stats()).agent.finished).toBe(8);
  expect((await vm.executions.get("job")).exit).toEqual({ kind: "exited", code: 1 });
});

test("new starts leave room for the streams of owners that are away", async () => {
  const vm = await smallAgent("--memory-budget-bytes", String(112 * MiB), "--max-running", "2000");
  const transport = createTransport(vm.target);
  onTestFinished(() => transport.close());
  const service = createClient(ProcessService, transport);
  // These are more streams than the memory outside the budget can hold.
  const owned = Array.from({ length: 500 }, (_, index) => ({ id: `owned-${index}`, ownerKey: "key" }));
  for (const names of owned) await service.spawn({ ...names, command: "sleep", args: ["600"] });
  const fillBudget = async () => {
    for (;;) await vm.spawn({ command: "sleep", args: ["600"], stdin: false, detached: true }).then((c) => c.detach());
  };
  await expect(fillBudget()).rejects.toMatchObject({ detail: { limit: "memory_budget_bytes", started: "no" } });

  const firstEvents = owned.map(({ id, ownerKey }) =>
    service
      .stream({ execution: { case: "id", value: id }, ownerKey })
      [Symbol.asyncIterator]()
      .next(),
  );
  const outcomes = await Promise.allSettled(firstEvents);
  expect(outcomes.map(({ value, reason }) => value?.value.kind.case ?? reason.message)).toEqual(
    owned.map(() => "record"),
  );
});
