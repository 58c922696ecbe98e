// Today's clients and CLI against the released agent. What that agent can do must work. What it lacks must be a clear
// error, and the danger there is a new field in an old request, which protobuf has the agent ignore.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runConformance, shellQuote } from "@guestwire/conformance";
import { Driver } from "@guestwire/conformance/driver";
import { runCli } from "@guestwire/testing";
import { DRIVERS } from "@guestwire/testing/drivers";
import { folderForTest } from "@guestwire/testing/scoped";
import { describe, expect, onTestFinished, test } from "vitest";
import { expectOnlyDifferences, outcomesOfCases } from "./differences.ts";
import { CLI_DIFFERENCES } from "./expected-differences.ts";
import { CLI_TESTS, releaseWithTodaysCli, runReleasedTests } from "./mixed-checkout.ts";
import { startReleasedAgent } from "./release.ts";

/** The workspace holds one file. Each refused command would add another, and each refused change would alter it. */
async function releasedAgentForTest(options?) {
  const agent = await startReleasedAgent(options);
  onTestFinished(() => agent.stop());
  mkdirSync(agent.workspace, { recursive: true });
  writeFileSync(join(agent.workspace, "file"), "old");
  const expectUntouched = (): void => {
    expect(readdirSync(agent.workspace)).toEqual(["file"]);
    expect(readFileSync(join(agent.workspace, "file"), "utf8")).toBe("old");
  };
  return { ...agent, expectUntouched };
}

describe.each(Object.keys(DRIVERS))("today's %s client", (language) => {
  const driverCommand = async () => (await DRIVERS[language](folderForTest())).map(shellQuote).join(" ");

  test("passes each of today's cases that the released agent can serve", async () => {
    const token = "the-token";
    const { target } = await releasedAgentForTest({ env: { GUESTWIRE_AGENT_TOKEN: token } });
    // The released agent speaks only HTTP/2, so the cases that repeat others over that wire would add nothing.
    const options = { backend: { target, token }, exclusive: true, skip: ["client/http2"] };
    const report = await runConformance({ ...options, client: await driverCommand() });
    expectOnlyDifferences(outcomesOfCases(report), []);
    // A case may be left out for what the agent lacks, but not for anything that the client lacks.
    for (const { name, verdict, reason } of report.results) {
      if (verdict !== "passed") expect(reason, name).toMatch(/^(does not declare "|needs a backend of revision 2)/);
    }
  });

  test("reports each thing that the released agent lacks as UNSUPPORTED, and changes nothing", async () => {
    const agent = await releasedAgentForTest();
    const ending = new AbortController();
    onTestFinished(() => ending.abort());
    const client = new Driver(await driverCommand(), ending.signal);
    await client.call("connect", { target: agent.target });
    await client.call("spawn", { handle: "child", command: "sh", args: ["-c", "echo up; sleep 600"] });
    const [folder, content] = [folderForTest(), { base64: btoa("new") }];
    writeFileSync(join(folder, "synced"), "");

    const attempts = {
      "exec with a name": () => client.call("exec", { command: "touch", args: ["ran"], name: "n" }),
      "spawn with a name": () => client.call("spawn", { handle: "n", command: "touch", args: ["ran"], name: "n" }),
      "a line in a session": () => client.invoke("vm.execShell", ["touch ran"], { session: "s" }),
      session: () => client.open("s", "vm.session", [], {}),
      sessions: () => client.invoke("vm.sessions"),
      closeSession: () => client.invoke("vm.closeSession", ["s"]),
      waitForOutput: () => client.invoke("child.waitForOutput", ["up"]),
      "a child's waitForPort": () => client.invoke("child.waitForPort", ["no.sock"]),
      reverse: () => client.open("r", "vm.reverse", [], { guestPort: "r.sock", hostPort: join(folder, "h.sock") }),
      append: () => client.invoke("files.write", ["file", content], { append: true }),
      ifVersion: () => client.invoke("files.write", ["file", content], { ifVersion: "1" }),
      edit: () => client.invoke("files.edit", ["file"], { old: "old", new: "new" }),
      find: () => client.invoke("files.find", ["."]),
      glob: () => client.invoke("files.glob", ["*"]),
      realpath: () => client.invoke("files.realpath", ["file"]),
      "copyOut with a glob": () => client.invoke("files.copyOut", ["f*", folder], { glob: true }),
      watch: () => client.open("w", "files.watch", ["."]),
      sync: () => client.invoke("files.sync", [folder, "."], { delete: true }),
    };
    for (const [name, attempt] of Object.entries(attempts)) {
      await expect.soft(attempt(), name).rejects.toMatchObject({ code: "UNSUPPORTED" });
    }
    await client.call("dispose", {});
    agent.expectUntouched();
  });

  test("does not let the released agent's default deadline end a command that asked for none", async () => {
    const { target } = await releasedAgentForTest({ args: ["--exec-timeout-ms", "100"] });
    const ending = new AbortController();
    onTestFinished(() => ending.abort());
    const client = new Driver(await driverCommand(), ending.signal);
    await client.call("connect", { target });
    const { record } = await client.call("exec", { command: "sleep", args: ["0.5"], noTimeout: true });
    expect(record).toMatchObject({ status: "exited", exit: { code: 0 } });
  });
});

describe("today's CLI", () => {
  test("passes the released tests of the CLI", async () => {
    const checkout = await releaseWithTodaysCli();
    onTestFinished(checkout.remove);
    expectOnlyDifferences(await runReleasedTests(checkout, CLI_TESTS), CLI_DIFFERENCES);
  });

  test("refuses each thing that the released agent lacks, and changes nothing", async () => {
    const agent = await releasedAgentForTest();
    const cwd = folderForTest();
    writeFileSync(join(cwd, "local"), "new");
    const env = { GUESTWIRE_TARGET: agent.target };
    await runCli(["exec", "--detach", "--id", "server", "--", "sh", "-c", "echo up; sleep 600"], { env, input: "" });
    for (const line of [
      "exec --name n -- touch ran",
      "exec --session s -- touch ran",
      "exec --detach --wait-output up -- touch ran",
      "exec --detach --wait-port ./no.sock -- touch ran",
      "wait server --wait-output up",
      "sessions",
      "cp guest:f* .",
      "cp local guest:~/no/such/folder/file",
      "sync --delete . guest:",
      "watch .",
      "forward --reverse ./r.sock:./h.sock",
      "upgrade",
    ]) {
      const { code, stdout, stderr } = await runCli(line.split(" "), { cwd, env, input: "" });
      const saysWhy = expect.stringMatching(/lacks the capability|this agent (does not say|has no keeper)/);
      expect.soft({ code, stdout, stderr }, line).toEqual({ code: 125, stdout: "", stderr: saysWhy });
    }
    agent.expectUntouched();
  });
});
