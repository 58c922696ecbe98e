import { connect } from "@guestwire/client";
import { watchMemory } from "@guestwire/testing";
import { agentForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";

const MiB = 1024 * 1024;

test("the resident size counts held output once, whether or not the serving process has touched it", async () => {
  const agent = await agentForTest();
  const vm = await connect(agent.target);
  onTestFinished(() => vm.close());
  const resident = async () => (await vm.stats()).agent.residentBytes;
  const idle = await resident();
  const hold = async () => {
    const child = await vm.spawn({ command: "head", args: ["-c", `${16 * MiB}`, "/dev/zero"], detached: true });
    await child.result;
    return child.id;
  };
  const ids = [await hold(), await hold(), await hold(), await hold()];
  await agent.crash();
  expect((await resident()) - idle).toBeGreaterThan(56 * MiB);

  for (const id of ids) await (await vm.attach(id, { readOnly: true })).stdout.pipeTo(new WritableStream());
  const memory = watchMemory(agent.pid);
  onTestFinished(memory.stop);
  await expect.poll(async () => Math.abs((await resident()) - memory.now())).toBeLessThan(8 * MiB);
});
