import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { snapshotOf } from "@guestwire/testing";
import { agentForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";
import { openThroughRelay, sh } from "../fixtures/guest.ts";

// These simulated snapshots leave out the workspace. So the file `runs` counts every run, even one that a restore has
// undone.
const COUNT = sh("echo >> runs");
const INTERRUPTED = { code: "INTERRUPTED" };

async function snapshotted() {
  const agent = await agentForTest();
  const { vm, relay } = await openThroughRelay(agent.target);
  const inWorkspace = (name) => join(agent.workspace, name);
  const runs = () => (existsSync(inWorkspace("runs")) ? readFileSync(inWorkspace("runs")).length : 0);
  return { agent, vm, relay, inWorkspace, runs, restore: snapshotOf(agent) };
}

test("a restore that has undone nothing is only a lost connection", async () => {
  const { vm, relay, runs, restore } = await snapshotted();
  const { instanceId } = vm.info;
  relay.stall("up");
  const exec = vm.exec(COUNT);
  await restore();
  relay.cut();
  await exec;
  expect([runs(), (await vm.refreshInfo()).instanceId]).toEqual([1, instanceId]);
});

test("calls whose answers were lost with the snapshot's future are not made again", async () => {
  const { vm, relay, inWorkspace, runs, restore } = await snapshotted();
  // Cut the connection, as Firecracker does when it takes a snapshot.
  relay.cut();
  await vm.files.write("pending", "first");
  relay.dropReply();
  const calls = Promise.allSettled([vm.exec(COUNT), vm.files.move("pending", "taken")]);
  await expect.poll(() => [runs(), existsSync(inWorkspace("taken"))]).toEqual([1, true]);
  writeFileSync(inWorkspace("pending"), "second");
  await restore();
  expect(await calls).toMatchObject([{ reason: INTERRUPTED }, { reason: INTERRUPTED }]);
  expect([runs(), readFileSync(inWorkspace("taken"), "utf8")]).toEqual([1, "first"]);
  await vm.exec(COUNT);
  expect(runs()).toBe(2);
});

test("a chosen id runs once however often the snapshot is restored, unless its caller names the new instance", async () => {
  const { vm, runs, restore } = await snapshotted();
  const instances = new Set([vm.info.instanceId]);
  await vm.exec({ ...COUNT, id: "once" });
  for (let round = 0; round < 3; round++) {
    await restore();
    instances.add((await vm.refreshInfo()).instanceId);
    await expect(vm.exec({ ...COUNT, id: "once" })).rejects.toMatchObject(INTERRUPTED);
  }
  expect([runs(), instances.size]).toEqual([1, 4]);
  await vm.exec({ ...COUNT, id: "once", instanceId: vm.info.instanceId });
  expect(runs()).toBe(2);
});

test("a client that is made after the restore tells what another in its process has seen", async () => {
  const { agent, vm, runs, restore } = await snapshotted();
  const start = { ...COUNT, id: "once", instanceId: vm.info.instanceId };
  await vm.exec(start);
  await vm.close();
  await restore();
  const { vm: later } = await openThroughRelay(agent.target);
  await expect(later.exec(start)).rejects.toMatchObject(INTERRUPTED);
  expect(runs()).toBe(1);
});
