import { text } from "node:stream/consumers";
import { connect } from "@guestwire/client";
import { startAgent, watchMemory } from "@guestwire/testing";
import { expect, onTestFinished, test } from "vitest";

const MiB = 1024 * 1024;
const many = (count, make) => Promise.all(Array.from({ length: count }, make));

test("an agent that has gone quiet after heavy use comes back to within 20 MiB of its idle size", async () => {
  const agent = await startAgent();
  const vm = await connect(agent.target);
  onTestFinished(async () => {
    await vm.close();
    await agent.stop();
  });
  const memory = watchMemory(agent.pid);
  const idleBytes = memory.now();
  const overIdleMiB = () => (memory.now() - idleBytes) / MiB;

  await many(4, async () => {
    const child = await vm.spawn({ command: "head", args: ["-c", "64M", "/dev/zero"] });
    await child.stdout.pipeTo(new WritableStream());
  });
  await vm.files.write("large", Buffer.alloc(64 * MiB, 1));
  await vm.files.read("large", { maxBytes: 64 * MiB });
  for (let count = 0; count < 2000; count++) await vm.exec({ command: "/bin/true" });
  const cats = await many(500, () => vm.spawn({ command: "cat" }));
  await Promise.all(cats.map((cat) => Promise.all([text(cat.stdout), cat.stdin.close(), cat.result])));
  expect(overIdleMiB()).toBeGreaterThan(20);

  for (const { id } of await vm.executions.list()) await vm.executions.release(id);
  await expect.poll(overIdleMiB, { timeout: 60_000, interval: 500 }).toBeLessThanOrEqual(20);
});
