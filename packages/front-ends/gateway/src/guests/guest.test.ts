import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ownGateway, sh, untilFile } from "../../fixtures/gateway.ts";

test("a guest whose serving process is killed is never down, and its executions go on", async () => {
  const { gateway, agent } = await ownGateway();
  const line = (name) => `echo ${name} >>runs; echo before; ${untilFile("go")}; echo after; exit 5`;
  const durable = await gateway.run({ argv: sh(line("durable")) });
  await gateway.received(durable, 7);
  const oneShot = gateway.call("POST", "/v1/guests/box/exec", { argv: sh(line("one-shot")) });
  const runs = () => readFileSync(join(agent.workspace, "runs"), "utf8");
  await expect.poll(runs).toBe("durable\none-shot\n");
  const terminal = await gateway.socket(await gateway.run({ argv: ["cat"], terminal: true }), "?readOnly=false");
  terminal.socket.send(Buffer.from("a"));
  await expect.poll(() => terminal.text).toBe("a");

  const replaced = agent.crash();
  const meanwhile = gateway.call("POST", "/v1/guests/box/exec", { argv: ["echo", "meanwhile"] });
  terminal.socket.send(Buffer.from("b\n"));
  await replaced;
  writeFileSync(join(agent.workspace, "go"), "");

  expect((await meanwhile).body.stdout).toBe("meanwhile\n");
  expect((await oneShot).body).toMatchObject({ stdout: "before\nafter\n", exit: { code: 5 } });
  expect(await gateway.log(durable)).toMatchObject({
    stdout: "before\nafter\n",
    exit: { exitCode: 5, truncated: false },
  });
  await expect.poll(() => terminal.text).toBe("ab\r\nab\r\n");
  expect(runs()).toBe("durable\none-shot\n");
  expect((await gateway.call("GET", "/v1/guests/box/stats")).body.agent).toMatchObject({ pid: agent.pid, restarts: 1 });
  expect(gateway.cli.stderr).not.toContain("guest-down");
});
