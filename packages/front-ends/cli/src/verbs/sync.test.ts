import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runCli, runCliInShell, startCli } from "@guestwire/testing";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";

const PATIENTLY = { timeout: 60_000 };

test("sync prints what it does, in both directions", async () => {
  const home = folderForTest();
  const agent = await agentForTest({ args: ["--env", `HOME=${home}`] });
  const line = `set -e; mkdir -p app/d; echo .env > app/.gitignore; echo x > app/.env; echo a > app/d/a; mkfifo app/fifo
    guestwire sync -n app guest:
    guestwire sync app guest:~ --no-gitignore --exclude fifo --exclude d --json
    mkdir out; : > out/old; guestwire sync guest:~ out --delete; ls -A out`;
  expect(await runCliInShell(line, { env: { GUESTWIRE_TARGET: agent.target }, cwd: folderForTest() })).toEqual({
    code: 0,
    stdout: `updated d
sent .gitignore
sent d/a
{"sent":[".env",".gitignore"],"updated":[],"deleted":[],"skipped":[],"bytes":7}
deleted old
sent .gitignore
.gitignore
`,
    stderr: `guestwire: skipped fifo: it is not a file, a folder or a link
guestwire: 2 sent (7 B), 1 updated, 0 deleted, in a dry run that changed nothing
guestwire: 1 sent (5 B), 0 updated, 1 deleted
`,
  });
  expect(existsSync(join(agent.workspace, "d"))).toBe(false);
});

test("sync --watch goes on until it is interrupted", async () => {
  const [agent, cwd] = [await agentForTest(), folderForTest()];
  const cli = startCli(["sync", "--watch", ".", "guest:app"], { env: { GUESTWIRE_TARGET: agent.target }, cwd });
  onTestFinished(() => void cli.process.kill("SIGKILL"));
  await expect.poll(() => existsSync(join(agent.workspace, "app")), PATIENTLY).toBe(true);
  writeFileSync(join(cwd, "later"), "");
  await expect.poll(() => existsSync(join(agent.workspace, "app/later")), PATIENTLY).toBe(true);
  cli.process.kill("SIGINT");
  await cli.result;
  expect(cli.process.signalCode).toBe("SIGINT");
});

test("sync needs exactly one side in the guest", async () => {
  expect(await runCli(["sync", "a", "b"])).toMatchObject({ code: 125, stderr: expect.stringContaining("exactly one") });
});
