import { once } from "node:events";
import { createServer } from "node:http";
import { runCli, startCli } from "@guestwire/testing";
import { agentForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";

test("forward reaches a server on another address of the guest", async () => {
  const server = createServer((_, response) => response.setHeader("connection", "close").end("hello"));
  await once(server.listen(0, "127.0.1.1"), "listening");
  onTestFinished(() => void server.close());
  const { port } = server.address();
  const env = { GUESTWIRE_TARGET: (await agentForTest()).target };
  const cli = startCli(["forward", `0:127.0.1.1:${port}`, `0:[::ffff:127.0.1.1]:${port}`], { env });
  onTestFinished(() => void cli.process.kill("SIGKILL"));
  const lines = () =>
    cli.stdout
      .split("\n")
      .slice(0, -1)
      .map((line) => line.split(" -> "));
  await expect
    .poll(() => lines().map(([, to]) => to), { timeout: 60_000 })
    .toEqual([`guest:127.0.1.1:${port}`, `guest:[::ffff:127.0.1.1]:${port}`]);
  for (const [from] of lines()) expect(await (await fetch(`http://${from}`)).text()).toBe("hello");
});

test.each([
  ["80:name.invalid:80", "own IP addresses"],
  ["80:127.0.1.1", "Give ports"],
  ["80:::1:80", "8080:[::1]:80"],
  ["1:2:3", "Give ports"],
])("forward %s is refused", async (mapping, reason) => {
  expect(await runCli(["forward", mapping])).toMatchObject({ code: 125, stderr: expect.stringContaining(reason) });
});
