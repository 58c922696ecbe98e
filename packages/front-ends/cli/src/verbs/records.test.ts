// Tests the verbs that work on an execution by its id.
import { connect } from "@guestwire/client";
import { runCli, runCliInShell, startAgent, startCli, type TestAgent } from "@guestwire/testing";
import { afterAll, beforeAll, describe, expect, test } from "vitest";

let agent: TestAgent;
beforeAll(async () => {
  agent = await startAgent();
});
afterAll(() => agent.stop());

const env = () => ({ GUESTWIRE_TARGET: agent.target });
const cli = (...args) => runCli(args, { env: env() });
const json = async (...args) => JSON.parse((await cli(...args, "--json")).stdout);
const events = async (...args) =>
  (await cli("logs", ...args)).stdout
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
async function detach(id, script, ...flags) {
  const result = await cli("exec", "--detach", "--id", id, ...flags, "--", "sh", "-c", script);
  expect(result).toEqual({ code: 0, stdout: `${id}\n`, stderr: "" });
}
async function started(expect, args, output) {
  const running = startCli(args, { env: env() });
  await expect.poll(() => running.stdout).toBe(output);
  return running;
}

describe.concurrent("executions by id", () => {
  test("health", async () => {
    expect((await cli("health", "--wait", "30s")).stdout).toMatch(/^status +ok\nagent +guestwire/);
    expect((await json("health")).capabilities).toContain("exec");
  });

  test("wait exits as exec would, and logs has both streams", async () => {
    await detach("done", "echo out; echo err >&2; exit 3");
    expect(await cli("wait", "done")).toEqual({ code: 3, stdout: "exited (code 3)\n", stderr: "" });
    expect(await cli("logs", "done")).toEqual({ code: 0, stdout: "out\n", stderr: "err\n" });
    expect(await cli("attach", "done")).toEqual({ code: 3, stdout: "out\n", stderr: "err\n" });
    expect((await cli("inspect", "done")).stdout).toMatch(/^status +exited \(code 3\)\ncommand +sh -c 'echo out;/m);
  });

  test("logs --json keeps a split character whole, and resumes from a cursor", async () => {
    await detach("euro", 'printf "\\342\\202"; sleep 0.2; printf "\\254!"');
    const all = await events("euro", "--follow", "--json");
    expect(all.map(({ data }) => data).join("")).toBe("€!");
    expect(all.at(-1)).toMatchObject({ stream: "end", cursor: 4, record: { status: "exited" } });
    expect((await events("euro", "--cursor", "3", "--base64"))[0]).toEqual({
      stream: "stdout",
      cursor: 4,
      data: "IQ==",
    });
  });

  test("a repeated exec --detach succeeds only while the execution runs", async () => {
    await detach("web", "sleep 500");
    await detach("web", "sleep 500");
    await cli("cancel", "web");
    const again = await cli("exec", "-d", "--id", "web", "--", "sh", "-c", "sleep 500");
    expect(again).toEqual({ code: 125, stdout: "", stderr: expect.stringMatching(/web has already ended: cancelled/) });
  });

  test("ps and inspect mark a command that the record has only the beginning of", async () => {
    await detach("wordy", `: ${"x".repeat(100_000)}`, "--label", "role=wordy");
    expect((await cli("ps", "--label", "role=wordy")).stdout).toMatch(/^wordy .*… \(shortened\)$/m);
    expect((await cli("inspect", "wordy")).stdout).toMatch(/^command .*… \(shortened\)$/m);
  });

  test("logs of an endless program returns, and a reader that leaves does not end it", async () => {
    await detach("endless", "while :; do echo y; sleep 0.05; done");
    const head = await runCliInShell("{ guestwire logs -f endless; echo $? >&2; } | head -n 1", { env: env() });
    expect(head).toEqual({ code: 0, stdout: "y\n", stderr: "141\n" });
    expect((await cli("logs", "endless")).stdout).toMatch(/^(y\n)+$/);
    expect(await cli("wait", "endless", "--timeout", "10ms")).toMatchObject({ code: 124, stdout: "running\n" });
    expect(await cli("cancel", "endless")).toMatchObject({ code: 0, stdout: expect.stringMatching(/^cancelled/) });
  });

  test("kill reaches the process, and then its group", async ({ expect }) => {
    await detach("family", "sleep 300 & echo ready; wait");
    await expect.poll(async () => (await cli("logs", "family")).stdout).toBe("ready\n");
    expect((await cli("kill", "family", "--signal", "NOPE")).stderr).toMatch(/NOPE/);
    expect(await cli("kill", "family", "--signal", "40")).toEqual({ code: 0, stdout: "", stderr: "" });
    expect(await cli("wait", "family")).toMatchObject({ code: 168, stdout: "exited (signal 40)\n" });
    expect((await cli("kill", "family")).stderr).toMatch(/nothing was signalled/);
    expect(await json("kill", "family", "--scope", "process-group")).toEqual({ id: "family", delivered: true });
  });

  test("cancel bars an id that has not started, and other verbs name an unknown one", async () => {
    expect(await cli("inspect", "later")).toMatchObject({ code: 125, stderr: expect.stringMatching(/later/) });
    expect(await cli("cancel", "later")).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/this agent has not seen later.*from now on/),
    });
    expect(await cli("exec", "--id", "later", "echo", "ran")).toMatchObject({ code: 125, stdout: "" });
  });

  test("ps filters, and the guest's text cannot drive the terminal", async () => {
    const text = "\x1b[2J\nfake\x9b";
    await detach("listed", `sleep 300 #${text}`, "--label", "role=dev", "--label", `note=${text}`);
    const table = (await cli("ps", "--label", "role=dev")).stdout.split("\n");
    expect(table).toEqual([
      expect.stringMatching(/^ID +STATUS +PID +STARTED +TOOK +COMMAND$/),
      expect.stringMatching(/^listed +running +\d+ .*sh -c 'sleep 300 #\\u001b\[2J\\nfake\\u009b'$/),
      "",
    ]);
    expect((await cli("inspect", "listed")).stdout).toContain("note=\\u001b[2J\\nfake\\u009b");
    expect(await json("ps", "--label", "role=dev", "--status", "active")).toMatchObject([{ labels: { note: text } }]);
    expect((await cli("ps", "--label", "role=dev", "--status", "exited,failed", "-q")).stdout).toBe("");
  });

  test("attach has one owner, any observers, and a takeover", async ({ expect }) => {
    await detach("shared", "echo ready; cat; exit 4", "-i");
    const first = await started(expect, ["attach", "shared"], "ready\n");
    const observer = await started(expect, ["attach", "shared", "--read-only"], "ready\n");
    expect(await cli("attach", "shared")).toMatchObject({ code: 125, stderr: expect.stringMatching(/--takeover/) });
    first.process.stdin.write("one\n");
    await expect.poll(() => first.stdout).toBe("ready\none\n");
    const second = await runCli(["attach", "shared", "--takeover", "--no-history"], { env: env(), input: "two\n" });
    expect(second).toEqual({ code: 4, stdout: "two\n", stderr: "" });
    expect(await first.result).toMatchObject({ code: 125, stdout: "ready\none\n" });
    expect(await observer.result).toEqual({ code: 4, stdout: "ready\none\ntwo\n", stderr: "" });
  });

  test("a signal to attach leaves the program running", async ({ expect }) => {
    await detach("left", "echo ready; sleep 300");
    const running = await started(expect, ["attach", "left"], "ready\n");
    running.process.kill("SIGINT");
    expect(await running.result).toMatchObject({ stderr: expect.stringMatching(/detached from left/) });
    expect(running.process.signalCode).toBe("SIGINT");
    expect(await json("inspect", "left")).toMatchObject({ status: "running", attached: false });
  });
});

test("a chosen id runs once, however many others have run since", async ({ onTestFinished }) => {
  const forgetful = await startAgent({ args: ["--max-finished", "2", "--id-memory-ms", "1"] });
  onTestFinished(forgetful.stop);
  const exec = (...args) => runCli(["exec", "--target", forgetful.target, ...args]);
  const migrate = () => exec("--id", "migrate-1", "sh", "-c", "echo ran >> runs");
  expect((await migrate()).code).toBe(0);
  await using vm = await connect(forgetful.target);
  for (let count = 0; count < 50; count++) await vm.exec({ command: "true" });
  await migrate();
  expect((await exec("cat", "runs")).stdout).toBe("ran\n");
});
