import { connect } from "@guestwire/client";
import { agentForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";

const MiB = 2 ** 20;

async function smallAgent(...args) {
  const vm = await connect((await agentForTest({ args })).target);
  onTestFinished(() => vm.close());
  return vm;
}

const zeros = (bytes, more) => ({ command: "head", args: ["-c", String(bytes), "/dev/zero"], ...more });

async function kept(vm, id) {
  const { outputBytes, retainedFrom } = await vm.executions.get(id);
  return outputBytes - retainedFrom;
}

test("under pressure delivered results go first, then history, and unacknowledged output never", async () => {
  const vm = await smallAgent("--memory-budget-bytes", String(8 * MiB), "--window-bytes", String(4 * MiB));
  const hold = async (id, bytes) => {
    const child = await vm.spawn(zeros(bytes, { id, ack: "manual" }));
    await child.result;
  };
  await vm.spawn(zeros(2 * MiB, { id: "history", detached: true }));
  await vm.executions.wait("history");
  await vm.exec(zeros(2 * MiB, { id: "result", maxOutputBytes: 2 * MiB }));
  await hold("first", 3.5 * MiB);
  expect([await kept(vm, "result"), await kept(vm, "history")]).toEqual([0, 2 * MiB]);
  await expect(vm.exec(zeros(2 * MiB, { id: "result" }))).rejects.toMatchObject({ code: "EXPIRED" });
  await hold("second", 3 * MiB);
  expect([await kept(vm, "history"), await kept(vm, "first"), await kept(vm, "second")]).toEqual([
    0,
    3.5 * MiB,
    3 * MiB,
  ]);

  // Windows have stopped growing. A stream still flows, and an Exec overflows instead of waiting.
  const flowing = await vm.spawn(zeros(20 * MiB));
  expect((await new Response(flowing.stdout).arrayBuffer()).byteLength).toBe(20 * MiB);
  await expect(vm.exec(zeros(MiB))).rejects.toMatchObject({ code: "QUOTA_EXCEEDED" });
  expect([await kept(vm, "first"), await kept(vm, "second")]).toEqual([3.5 * MiB, 3 * MiB]);
});

test("a start that cannot reserve its window is refused, and the budget comes back whole", async () => {
  const vm = await smallAgent("--memory-budget-bytes", String(MiB), "--max-running", "100");
  const fill = async () => {
    const children = [];
    for (;;) {
      const child = await vm.spawn({ command: "sleep", args: ["600"] }).catch((error) => error);
      if (child instanceof Error) {
        expect(child).toMatchObject({
          code: "QUOTA_EXCEEDED",
          detail: { limit: "memory_budget_bytes", started: "no" },
        });
        await Promise.all(children.map((each) => each.cancel()));
        return children.length;
      }
      children.push(child);
    }
  };
  expect(await fill()).toBe(15);
  for (let i = 0; i < 20; i++) {
    await vm.exec({ command: "cat", stdin: new Uint8Array(100_000) });
    await vm.exec({ command: "missing", stdin: "x" }).catch(() => {});
    const child = await vm.spawn({ command: "cat", stdin: new Uint8Array(400_000) });
    await new Response(child.stdout).arrayBuffer();
  }
  expect(await fill()).toBe(15);
});

test("a used id is forgotten once its time has passed", async () => {
  const vm = await smallAgent("--id-memory-ms", "200");
  await vm.exec({ id: "brief", command: "true" });
  await vm.executions.release("brief");
  await expect.poll(() => vm.executions.get("brief").catch((error) => error.code)).toBe("NOT_FOUND");
});
