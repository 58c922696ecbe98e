import { readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { agentForTest } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";
import { openThroughRelay, readUntil, sh, utf8 } from "../fixtures/guest.ts";

test("a killed serving process costs one redial, and every call goes on", async () => {
  const agent = await agentForTest();
  const states: string[] = [];
  const { vm, relay } = await openThroughRelay(agent.target, { onConnection: ({ state }) => states.push(state) });
  const { instanceId } = vm.info;
  const child = await vm.spawn(sh("echo run >> runs; cat; exit 3"));
  const input = child.stdin.getWriter();
  await input.write("one\n");
  const terminal = await vm.terminal({ command: "cat" });
  await terminal.write("a");
  await readUntil(terminal, "a");
  const exec = vm.exec(sh("echo before; : > waiting; until [ -e go ]; do sleep 0.05; done; echo after"));
  await expect.poll(() => vm.files.stat("waiting")).toBeDefined();

  const killed = agent.pid;
  await agent.crash();
  await vm.files.write("go", "");
  await input.write("two\n");
  await input.close();
  await terminal.write("b\n");

  expect(await readUntil(terminal, "ab\r\n")).toBe("b\r\nab\r\n");
  expect([await text(child.stdout), await child.exit]).toEqual(["one\ntwo\n", { kind: "exited", code: 3 }]);
  expect(utf8((await exec).stdout)).toBe("before\nafter\n");
  expect(readFileSync(join(agent.workspace, "runs"), "utf8")).toBe("run\n");
  expect(agent.pid).not.toBe(killed);
  expect((await vm.stats()).agent).toMatchObject({ pid: agent.pid, restarts: 1 });
  // The one redial waited in the listener's backlog, so no time was spent in backoff.
  expect([relay.connections, states, vm.info.instanceId]).toEqual([2, ["lost", "restored"], instanceId]);
});
