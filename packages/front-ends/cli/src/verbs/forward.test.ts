import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { createServer, get } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { startRelay } from "@guestwire/conformance/relay";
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

async function greeter(address) {
  const server = createServer((_, response) => response.setHeader("connection", "close").end("hello"));
  await once(server.listen(address), "listening");
  onTestFinished(() => void server.close());
  return server.address().port;
}

async function startForward(target, args, lineCount) {
  const cli = startCli(["forward", ...args], { env: { GUESTWIRE_TARGET: target } });
  onTestFinished(() => void cli.process.kill("SIGKILL"));
  await expect.poll(() => cli.stdout.split("\n").length - 1, { timeout: 60_000 }).toBe(lineCount);
  return { cli, lines: cli.stdout.trimEnd().split("\n") };
}

const fetchText = async (address) => text((await once(get(address), "response"))[0]);

test("-R mixes with a forward, takes hosts and sockets, and leaves nothing after Ctrl-C", async () => {
  const agent = await agentForTest();
  const [port, other] = [await greeter({ port: 0, host: "127.0.0.1" }), await greeter({ port: 0, host: "127.0.1.1" })];
  const [hostSocket, guestSocket] = [join(agent.dir, "host.sock"), join(agent.workspace, "guest.sock")];
  await greeter({ path: hostSocket });
  const mappings = [`0:${port}`, `0:127.0.1.1:${other}`, `0:[::ffff:127.0.1.1]:${other}`, `./guest.sock:${hostSocket}`];
  const args = ["--json", ...mappings.flatMap((each) => ["-R", each]), `0:${port}`];
  const { cli, lines } = await startForward(agent.target, args, 5);
  const [forward, ...reverses] = lines.map((line) => JSON.parse(line));
  expect(await fetchText(forward.url)).toBe("hello");
  expect(reverses[0]).toEqual({ guestPort: expect.any(Number), host: "127.0.0.1", hostPort: port });
  for (const { guestPort } of reverses.slice(0, 3))
    expect(await fetchText({ host: "localhost", port: guestPort })).toBe("hello");
  expect(await fetchText({ socketPath: guestSocket })).toBe("hello");

  cli.process.kill("SIGINT");
  expect(await cli.result).toMatchObject({ code: 0, stderr: "" });
  expect(existsSync(guestSocket)).toBe(false);
});

test("-R prints few lines for many failures, and fails if the guest cannot listen again", async () => {
  const agent = await agentForTest({ args: ["--silence-ms", "1000", "--heartbeat-ms", "200"] });
  const relay = await startRelay(agent.target);
  onTestFinished(() => relay.close());
  const [path, missing] = [join(agent.workspace, "s"), join(agent.dir, "none")];
  const { cli, lines } = await startForward(relay.target, ["-R", `${path}:${missing}`], 1);
  expect(lines).toEqual([`guest:${path} -> ${missing}`]);
  await Promise.all(Array.from({ length: 64 }, () => text(connect(path))));
  await expect.poll(() => cli.stderr, { timeout: 20_000 }).toContain("64 failures so far");
  expect(cli.stderr.match(/ENOENT/g)).toHaveLength(8 + 3);

  relay.refusing = true;
  relay.cut();
  await expect.poll(() => existsSync(path), { timeout: 20_000 }).toBe(false);
  writeFileSync(path, "");
  relay.refusing = false;
  const { code, stderr } = await cli.result;
  expect([code, stderr.match(/EADDRINUSE/g)?.length]).toEqual([125, 1]);
});

test.each([
  ["-R 80", "the guest's port and then the host's"],
  ["-R 80:0", "the guest's port and then the host's"],
  ["-R 80:::1:80", "80:[::1]:8080"],
  ["-R 0:80 --user app", "only for a socket"],
  ["--json", "give a port"],

  ["80:name.invalid:80", "own IP addresses"],
  ["80:127.0.1.1", "Give ports"],
  ["80:::1:80", "8080:[::1]:80"],
  ["1:2:3", "Give ports"],
])("forward %s is refused", async (mapping, reason) => {
  expect(await runCli(["forward", ...mapping.split(" ")])).toMatchObject({
    code: 125,
    stderr: expect.stringContaining(reason),
  });
});
