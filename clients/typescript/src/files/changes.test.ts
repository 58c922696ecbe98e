import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { agentForTest } from "@guestwire/testing/scoped";
import { describe, expect, test } from "vitest";
import { failureOf, open, openThroughRelay } from "../../fixtures/guest.ts";

const MiB = 1024 * 1024;
const PATIENTLY = { timeout: 60_000 };

describe.each([
  ["a move", "taken", (files) => files.move("pending", "taken")],
  ["a write", "first", (files) => files.write("taken", "first")],
  [
    "an upload's last piece",
    "first",
    (files) => files.write("taken", Buffer.concat([Buffer.alloc(MiB), Buffer.from("first")])),
  ],
])("%s whose answer is lost", (_, lastText, change) => {
  /**
   * Makes the change, and drops its answer. It then rewrites the files, so that a second run of the change would show.
   * `ending` cuts the connection to make the client retry, and returns the outcome.
   */
  async function loseTheAnswer(args = []) {
    const agent = await agentForTest({ args });
    const { vm, relay } = await openThroughRelay(agent.target);
    const at = (name) => join(agent.workspace, name);
    writeFileSync(at("pending"), "first");
    void relay.at({ direction: "up", text: lastText }, "drop-reply");
    const outcome = failureOf(change(vm.files));
    await expect.poll(() => existsSync(at("taken")), PATIENTLY).toBe(true);
    writeFileSync(at("pending"), "second");
    writeFileSync(at("taken"), "later");
    const ending = async () => {
      relay.cut();
      const failure = await outcome;
      expect([readFileSync(at("taken"), "utf8"), readFileSync(at("pending"), "utf8")]).toEqual(["later", "second"]);
      return failure.code ?? failure;
    };
    return { agent, vm, ending };
  }

  // This test makes only 50 other changes. The conformance case files/change-once-among-many makes thousands.
  test("is answered after other changes", async () => {
    const { agent, ending } = await loseTheAnswer();
    const { files } = await open(agent.target);
    await Promise.all(Array.from({ length: 50 }, () => files.setAttributes(".", {})));
    expect(await ending()).toBe("no failure");
  });

  test("is answered by the next serving process", async () => {
    const { agent, ending } = await loseTheAnswer();
    // First let another file call pass through the agent's worker threads, so that the kill cannot come during the
    // change's last system call.
    await (await open(agent.target)).files.setAttributes(".", {});
    await agent.crash();
    expect(await ending()).toBe("no failure");
  });

  test("is INTERRUPTED after a restart, and the next change works", async () => {
    const { agent, vm, ending } = await loseTheAnswer();
    await agent.kill("SIGKILL");
    await agentForTest({ dir: agent.dir });
    expect(await ending()).toBe("INTERRUPTED");
    await vm.files.remove("taken");
  });

  test("is not sent again once the agent may have forgotten it", async () => {
    const { ending } = await loseTheAnswer(["--id-memory-ms", "1000"]);
    await setTimeout(1500);
    expect(await ending()).toBe("EXPIRED");
  });
});

test("a change that is first sent after a restore is made", async () => {
  const { target, workspace } = await agentForTest();
  const [vm, other] = [await open(target), await open(target)];
  await other.restored();
  await vm.files.makeDirectory("folder");
  expect(readdirSync(workspace)).toEqual(["folder"]);
});

test("200 writes at once, from two clients, wait their turn for memory and for max_uploads", {
  timeout: 300_000,
}, async () => {
  const { target, workspace } = await agentForTest({
    args: ["--memory-budget-bytes", String(32 * MiB), "--max-uploads", "32"],
  });
  const clients = [await open(target), await open(target)];
  const data = Buffer.alloc(MiB + 1, 1);
  await Promise.all(Array.from({ length: 200 }, (_, index) => clients[index % 2].files.write(String(index), data)));
  expect(readdirSync(workspace).map((name) => statSync(join(workspace, name)).size)).toEqual(
    Array(200).fill(data.length),
  );
});
