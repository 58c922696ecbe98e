import { connect } from "@guestwire/client";
import { startOneshotProxy } from "@guestwire/conformance/oneshot-proxy";
import { runCli, startAgent, startCli, type TestAgent } from "@guestwire/testing";
import { afterAll, beforeAll, describe, test } from "vitest";
import { runOneshot } from "./oneshot.ts";

const LIMIT = 1 << 20;
let agent: TestAgent;
let backend: Awaited<ReturnType<typeof startOneshotProxy>>;
beforeAll(async () => {
  agent = await startAgent({ args: ["--max-exec-output-bytes", `${LIMIT}`, "--max-exec-stdin-bytes", `${LIMIT}`] });
  backend = await startOneshotProxy(agent.target);
});
afterAll(async () => {
  await backend.close();
  await agent.stop();
});

const exec = (args: string[], input?: string) => runCli(["exec", "--target", backend.target, ...args], { input });

describe.concurrent("exec on a backend that has only Info and Exec", () => {
  test("passes input, output and the exit code", async ({ expect }) => {
    const result = await exec(["-i", "--no-login", "--shell", "cat; echo err >&2; exit 3"], "in\n");
    expect(result).toEqual({ code: 3, stdout: "in\n", stderr: "err\n" });
  });

  test("reports a timeout, with the record under --json", async ({ expect }) => {
    const { code, stdout } = await exec(["--json", "--timeout", "50ms", "sleep", "300"]);
    expect([code, JSON.parse(stdout).status]).toEqual([124, "timed_out"]);
  });

  test("prints the output that fits, and says that the rest is missing", async ({ expect }) => {
    const { code, stdout, stderr } = await exec(["yes"]);
    expect([code, stdout.length]).toEqual([125, LIMIT]);
    expect(stderr).toContain(`returns at most ${LIMIT} bytes`);
  });

  test("refuses more input than a request holds", async ({ expect }) => {
    const result = await exec(["-i", "cat"], "x".repeat(LIMIT + 1));
    expect(result).toMatchObject({ code: 125, stdout: "", stderr: expect.stringContaining(`over ${LIMIT} bytes`) });
  });

  test("leaves at Ctrl-C, after which the backend stops the program", async ({ expect }) => {
    const statuses = async () => {
      const records = JSON.parse((await runCli(["ps", "--json", "--target", agent.target])).stdout);
      return records.filter(({ args }) => args[0] === "301").map(({ status }) => status);
    };
    const cli = startCli(["exec", "--target", backend.target, "sleep", "301"]);
    await expect.poll(statuses).toEqual(["running"]);
    cli.process.kill("SIGINT");
    expect((await cli.result).stderr).toContain("takes no signals");
    expect(cli.process.signalCode).toBe("SIGINT");
    await expect.poll(statuses).toEqual(["cancelled"]);
  });
});

// The proxy has no sessions, so this test connects directly to the agent.
test("a line of a session keeps its changes for the next line", async ({ expect, onTestFinished }) => {
  const vm = await connect(agent.target);
  onTestFinished(() => vm.close());
  await vm.session({ name: "s", login: false });
  const line = (text: string) =>
    runOneshot(vm, { command: "/bin/sh", args: ["-c", text], shellText: true, session: "s" }, {});
  expect([await line("export KEPT=7"), await line('sh -c "exit $KEPT"')]).toEqual([0, 7]);
});
