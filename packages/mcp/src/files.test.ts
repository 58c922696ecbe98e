import { appendFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CLI_COMMAND } from "@guestwire/testing";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { expect, onTestFinished, test } from "vitest";

async function start() {
  const home = folderForTest();
  const envFile = join(folderForTest(), "env");
  writeFileSync(envFile, `HOME=${home}\n`, { mode: 0o600 });
  const { target, workspace } = await agentForTest({ args: ["--env-file", envFile] });
  const client = new Client({ name: "test", version: "1" });
  const [command, ...first] = CLI_COMMAND;
  await client.connect(
    new StdioClientTransport({ command, args: [...first, "mcp", "--guest", `box=${target}`, "--max-output", "1K"] }),
  );
  onTestFinished(() => client.close());
  const call = async (name, input) => {
    const { content, structuredContent } = await client.callTool({ name, arguments: { name: "box", ...input } });
    return { text: content[0].text, ...structuredContent };
  };
  return { call, home, workspace };
}

test("~ is the user's home, and ./~ a file of that name", async () => {
  const { call, home, workspace } = await start();
  await call("env_write_file", { path: "~/note", content: "home" });
  await call("env_write_file", { path: "./~", content: "here" });
  expect([readFileSync(join(home, "note"), "utf8"), readdirSync(workspace)]).toEqual(["home", ["~"]]);
  expect((await call("env_read_file", { path: "~/note" })).content).toBe("home");
});

test("text that UTF-8 cannot hold is not written", async () => {
  const { call, workspace } = await start();
  expect((await call("env_write_file", { path: "file", content: "a\ud83d" })).text).toContain("surrogate");
  expect(readdirSync(workspace)).toEqual([]);
  expect(await call("env_write_file", { path: "file", content: "😀" })).toMatchObject({ bytes: 4 });
});

test("the parts of a file are of one content, though it may grow", async () => {
  const { call, workspace } = await start();
  const path = join(workspace, "file");
  writeFileSync(path, "a".repeat(4000));
  const first = await call("env_read_file", { path });
  appendFileSync(path, "more");
  const second = await call("env_read_file", { path, offset: first.next_offset });
  expect(second.content).toMatch(/^a+$/);
  writeFileSync(path, "b".repeat(5000));
  expect((await call("env_read_file", { path, offset: second.next_offset })).text).toContain("INTERRUPTED");
});
