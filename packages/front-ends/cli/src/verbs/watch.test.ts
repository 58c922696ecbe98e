import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runCli, startCli } from "@guestwire/testing";
import { agentForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";

const PATIENTLY = { timeout: 60_000 };

async function startWatching(agent, args) {
  const cli = startCli(["watch", "--target", agent.target, ...args]);
  onTestFinished(() => void cli.process.kill("SIGKILL"));
  await expect.poll(() => cli.stderr, PATIENTLY).toContain("watching");
  return cli;
}

test("prints names harmlessly, outlasts a crash of the agent, and ends its watch when interrupted", async () => {
  const agent = await agentForTest({ args: ["--max-watches", "1"] });
  const at = (path) => join(agent.workspace, path);
  const cli = await startWatching(agent, ["-r", ".", "--exclude", "*.log", "--exclude", "dist"]);
  for (const path of ["dist", "a.log", "src/\x1b[2J\nremoved x"]) mkdirSync(at(path), { recursive: true });
  const created = "created src/\ncreated src/\\u001b[2J\\nremoved x/\n";
  await expect.poll(() => cli.stdout, PATIENTLY).toBe(created);
  await agent.crash();
  await expect.poll(() => cli.stdout, PATIENTLY).toBe(`${created}overflow .\n`);

  cli.process.kill("SIGINT");
  await cli.result;
  expect(cli.process.signalCode).toBe("SIGINT");
  // This agent allows one watch. If the first were still open, the error would be about that limit.
  expect(await runCli(["watch", "--target", agent.target, "missing"])).toMatchObject({
    code: 125,
    stderr: expect.stringContaining("no such file or directory"),
  });
});

test("--json gives a cursor, from which another goes on after the first was killed", async () => {
  const agent = await agentForTest();
  const first = await startWatching(agent, [".", "--json"]);
  mkdirSync(join(agent.workspace, "a"));
  await expect.poll(() => first.stdout, PATIENTLY).toContain("\n");
  const { cursor, ...event } = JSON.parse(first.stdout);
  expect(event).toEqual({ type: "created", path: "a", isDirectory: true });
  first.process.kill("SIGKILL");
  await first.result;

  writeFileSync(Buffer.from(`${agent.workspace}/\xff`, "latin1"), "");
  const second = await startWatching(agent, [".", "--json", "--cursor", cursor]);
  await expect.poll(() => second.stdout, PATIENTLY).toContain("\n");
  expect(JSON.parse(second.stdout)).toMatchObject({ type: "created", path: "\ufffd", pathBytes: "/w==" });
});
