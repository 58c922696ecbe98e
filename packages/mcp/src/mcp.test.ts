import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { CLI_COMMAND, runCli, startAgent } from "@guestwire/testing";
import { isRunning } from "@guestwire/testing/scoped";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { afterAll, beforeAll, describe, expect, test } from "vitest";

async function startServer(args, cwd) {
  const client = new Client({ name: "test", version: "1" });
  const [command, ...first] = CLI_COMMAND;
  await client.connect(new StdioClientTransport({ command, args: [...first, "mcp", ...args], cwd }));
  return client;
}

let agent;
let client;
beforeAll(async () => {
  agent = await startAgent();
  client = await startServer(
    [
      "--guest",
      `box=${agent.target}`,
      "--guest",
      "here=local:",
      "--guest",
      `down=unix:${agent.dir}/none`,
      "--max-output",
      "1K",
    ],
    agent.dir,
  );
});
afterAll(async () => {
  await client.close();
  await agent.stop();
});

async function call(tool, input, options, on = client) {
  const { content, structuredContent, isError } = await on.callTool({ name: tool, arguments: input }, options);
  return { text: content[0].text, isError, ...structuredContent };
}
const exec = (input, options) => call("env_exec", { name: "box", ...input }, options);

async function pidIn(name) {
  const path = join(agent.workspace, name);
  await expect.poll(() => existsSync(path) && readFileSync(path, "utf8")).toMatch(/\n/);
  return Number(readFileSync(path, "utf8"));
}

test("lists its tools, and its guests with their state", async () => {
  const { tools } = await client.listTools();
  expect(tools.map(({ name }) => name)).toEqual([
    "env_exec",
    "env_list",
    "env_start",
    "env_read",
    "env_send",
    "env_stop",
    "env_read_file",
    "env_write_file",
  ]);
  expect(tools[0].inputSchema.properties.timeout_sec.default).toBe(300);
  expect((await call("env_list", {})).guests).toMatchObject([
    { name: "box", reachable: true, workspace: agent.workspace },
    { name: "here", reachable: true },
    { name: "down", reachable: false, error: expect.stringContaining("/none") },
  ]);
});

test("any exit is a result, with both streams in order", async () => {
  expect(await exec({ command: "echo 1; echo 2 >&2; printf 3; exit 7" })).toMatchObject({
    isError: false,
    output: "1\n2\n3",
    exit_code: 7,
    text: "1\n2\n3\n[exit code 7]",
  });
  expect(await exec({ command: "kill -KILL $$" })).toMatchObject({ isError: false, exit_code: 137, signal: "SIGKILL" });
  expect(await exec({ command: "exit 137" })).not.toHaveProperty("signal");
  expect(await exec({ command: "kill -40 $$" })).toMatchObject({ exit_code: 168, signal: "SIG40" });
});

test("a script runs verbatim, under any interpreter and in any folder", async () => {
  expect((await exec({ script: "cat <<'X'\n$HOME `x` \"q\"\nX\npwd", cwd: "/tmp" })).output).toBe(
    '$HOME `x` "q"\n/tmp\n',
  );
  expect((await exec({ script: "print 6 * 7", shell: "perl" })).output).toBe("42");
  expect((await exec({ command: "pwd", cwd: ".." })).output).toBe(`${agent.dir}\n`);
});

test("a timeout is an error that keeps the output and says what was killed, even after exit 0", async () => {
  const result = await exec({ script: "trap 'exit 0' TERM; echo partial; sleep 600 & wait", timeout_sec: 3 });
  expect(result).toMatchObject({ isError: true, status: "timed_out", exit_code: null, output: "partial\n" });
  expect(result.text).toMatch(/^partial\n\[timed out after 3 s; killed .*sleep \(pid \d+\)/);
  expect(result.killed.some(({ pid }) => isRunning(pid))).toBe(false);
});

test("long output keeps its head and tail, and says how much was cut", async () => {
  const result = await exec({ command: "seq 1 5000" });
  expect(result).toMatchObject({ exit_code: 0, truncated_bytes: 23_893 - 1024 });
  expect(result.output).toMatch(/^1\n2\n.*\n\[22869 bytes cut\]\n.*\n5000\n$/s);
});

test("the answer says how to read what a daemon prints later", async () => {
  const { id, cursor, text } = await exec({
    command: "(until [ -e later ]; do sleep 0.05; done; echo later; sleep 600) & echo up",
  });
  expect(text).toContain(`env_read with id ${id} and cursor 3`);
  await exec({ command: ": > later" });
  const read = () => call("env_read", { name: "box", id, cursor });
  await expect.poll(read).toMatchObject({ output: "later\n", output_left_open: true });
});

test("a filter that may be holding output back is pointed out", async () => {
  const result = await exec({ shell: "bash", command: "exec > >(sort); sleep 300 & echo held" });
  expect(result).toMatchObject({ filter_left_running: true, text: expect.stringContaining("holding output back") });
});

test("a command has a UTF-8 locale, can be long, and can start in the home", async () => {
  const command = `locale charmap; test "$(pwd -P)" = "$(cd && pwd -P)" # ${"x".repeat(200_000)}`;
  expect(await exec({ command, cwd: "~" })).toMatchObject({ output: "UTF-8\n", exit_code: 0 });
});

test("cancelling the call stops the command", async () => {
  const abort = new AbortController();
  const running = exec({ command: "sleep 600 & echo $! > cancelled; wait" }, { signal: abort.signal }).catch(
    () => "cancelled",
  );
  const pid = await pidIn("cancelled");
  abort.abort();
  expect(await running).toBe("cancelled");
  await expect.poll(() => isRunning(pid)).toBe(false);
});

test("commands outlive the agent's serving process", async () => {
  const line = "echo before; until [ -e replaced ]; do sleep 0.05; done; echo after; exit 4";
  const { id } = await call("env_start", { name: "box", command: line });
  const running = exec({ command: `echo $$ > waiting; ${line}` });
  await pidIn("waiting");
  await agent.crash();
  await exec({ command: ": > replaced" });
  const ending = { isError: false, output: "before\nafter\n", exit_code: 4 };
  expect(await running).toMatchObject(ending);
  await expect.poll(() => call("env_read", { name: "box", id })).toMatchObject(ending);
});

test("when its host leaves, the server stops what it was waiting for and leaves background commands", async () => {
  const only = await startServer(["--target", agent.target]);
  const { id, pid: background } = await call("env_start", { command: "exec sleep 600" }, undefined, only);
  call("env_exec", { command: "echo $$ > left; exec sleep 600" }, undefined, only).catch(() => {});
  const pid = await pidIn("left");
  await only.close();
  await expect.poll(() => isRunning(pid)).toBe(false);
  expect(isRunning(background)).toBe(true);
  expect((await call("env_stop", { name: "box", id })).status).toBe("cancelled");
});

test.each([
  [{ command: "true", script: "true" }, "exactly one of command and script"],
  [{}, "exactly one of command and script"],
  [{ command: "true", name: "other" }, "give one of box, here, down"],
  [{ command: "true", name: undefined }, "name is missing"],
  [{ command: "true", cwd: "/no/such" }, 'START_FAILED: cannot use "/no/such"'],
  [{ script: "#!/bin/sh\recho hi\r" }, "CR alone"],
  [{ script: "echo \udcff" }, "lone surrogate"],
  [{ command: "true", timeout: 5 }, "timeout"],
])("%j is an error that names its cause", async (input, cause) => {
  expect(await exec(input)).toMatchObject({ isError: true, text: expect.stringContaining(cause) });
});

describe.each(["box", "here"])("a background command on %s", (name) => {
  async function readUntil(id, from, enough) {
    let all = { output: "", cursor: from };
    while (!enough(all)) {
      const page = await call("env_read", { name, id, cursor: all.cursor });
      expect(page.isError).toBe(false);
      all = { ...page, output: all.output + page.output };
    }
    return all;
  }

  test("takes input, and is read from a cursor with no character split", async () => {
    const { id } = await call("env_start", { name, command: 'printf "name? "; read n; echo "hi $n"; cat; exit 4' });
    const prompt = await readUntil(id, 0, ({ output }) => output === "name? ");
    expect(prompt).toMatchObject({ status: "running", done: false, exit_code: null });
    expect(await call("env_send", { name, id, input: "bo\n" })).toMatchObject({ isError: false, bytes: 3 });
    await call("env_send", { name, id, input: "€".repeat(2000), eof: true });
    expect(await readUntil(id, prompt.cursor, ({ done }) => done)).toMatchObject({
      output: `hi bo\n${"€".repeat(2000)}`,
      exit_code: 4,
    });
  });

  test("never blocks, says what it no longer has, and is stopped with its children", async () => {
    const { id } = await call("env_start", { name, command: "head -c 20000000 /dev/zero; sleep 600 & echo end; wait" });
    await expect.poll(async () => (await call("env_read", { name, id, cursor: 20_000_000 })).output).toBe("end\n");
    await expect.poll(async () => (await call("env_read", { name, id })).skipped_bytes).toBe(20_000_004 - 16 * 2 ** 20);
    const stopped = await call("env_stop", { name, id });
    expect([stopped.status, stopped.killed.length, stopped.killed.some(({ pid }) => isRunning(pid))]).toEqual([
      "cancelled",
      2,
      false,
    ]);
    expect(await call("env_stop", { name, id: "mistyped" })).toMatchObject({
      isError: true,
      text: expect.stringContaining("NOT_FOUND"),
    });
  });
});

test("files are written and read, as text in parts or as base64", async () => {
  const content = "€".repeat(500);
  expect(await call("env_write_file", { name: "box", path: "a/b.txt", content, mode: "750" })).toMatchObject({
    bytes: 1500,
  });
  expect(statSync(join(agent.workspace, "a/b.txt")).mode & 0o777).toBe(0o750);
  const first = await call("env_read_file", { name: "box", path: "a/b.txt" });
  const second = await call("env_read_file", { name: "box", path: "a/b.txt", offset: first.next_offset });
  expect([first.next_offset, second.next_offset, first.content + second.content]).toEqual([1023, undefined, content]);

  const binary = { name: "box", path: "binary", encoding: "base64" };
  await call("env_write_file", { ...binary, content: "//4A" });
  expect((await call("env_read_file", binary)).content).toBe("//4A");
  expect((await call("env_read_file", { name: "box", path: "binary" })).text).toContain(
    'read it with encoding "base64"',
  );
  expect((await call("env_write_file", { ...binary, content: "not base64!" })).isError).toBe(true);
  expect(await call("env_read_file", { name: "box", path: "missing" })).toMatchObject({
    isError: true,
    text: expect.stringContaining("ENOENT"),
  });
});

test.each([
  [[], "no guest"],
  [["--guest", "box"], "NAME=TARGET"],
  [["--guest", "a=nowhere"], "bad target"],
  [["--guest", "a=local:", "--guest", "a=local:"], "twice"],
])("guestwire mcp %j is refused at once", async (args, cause) => {
  expect(await runCli(["mcp", ...args])).toMatchObject({
    code: 125,
    stdout: "",
    stderr: expect.stringContaining(cause),
  });
});
