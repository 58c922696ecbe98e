import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { runCli, startAgent, startCli } from "@guestwire/testing";
import { expect, onTestFinished, test } from "vitest";

/**
 * Simulates a VMM's hybrid vsock socket. Until `up` is set, it closes each connection after the caller's CONNECT line.
 */
async function startVmm() {
  const agent = await startAgent();
  const vmm = { target: `hvsock:${join(agent.dir, "v.sock")}`, up: false };
  const server = createServer((socket) => {
    socket.on("error", () => {});
    socket.once("data", () => {
      if (!vmm.up) return void socket.end();
      socket.write("OK 1\n");
      socket.pipe(connect(agent.socketPath).on("error", () => {})).pipe(socket);
    });
  });
  await once(server.listen(join(agent.dir, "v.sock")), "listening");
  onTestFinished(async () => {
    server.close();
    await agent.stop();
  });
  return vmm;
}

test("a guest that is booting is waited for, with one line on stderr", async () => {
  const vmm = await startVmm();
  const cli = startCli(["exec", "--target", vmm.target, "echo", "up"]);
  await expect.poll(() => cli.stderr).toMatch(/booting/);
  vmm.up = true;
  expect(await cli.result).toEqual({
    code: 0,
    stdout: "up\n",
    stderr: expect.stringMatching(/^guestwire: waiting.*\n$/),
  });
});

test("the wait has a limit, and health does not wait unless it is told to", async () => {
  const { target } = await startVmm();
  const late = await runCli(["ps", "--target", target, "--boot-timeout", "100ms"]);
  expect(late).toMatchObject({ code: 125, stderr: expect.stringMatching(/within 100 ms/) });
  const health = await runCli(["health", "--target", target]);
  expect(health).toMatchObject({ code: 125, stderr: expect.stringMatching(/^guestwire: cannot reach/) });
});

test("a socket that is missing fails at the first dial", async () => {
  const result = await runCli(["exec", "--target", "hvsock:/no/such.sock", "--boot-timeout", "none", "true"]);
  expect(result).toMatchObject({
    code: 125,
    stderr: expect.stringMatching(/^guestwire: cannot reach.*no such socket/),
  });
});
