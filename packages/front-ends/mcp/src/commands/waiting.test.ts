import { once } from "node:events";
import { chmodSync, existsSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { startAgent } from "@guestwire/testing";
import { agentForTest, isRunning } from "@guestwire/testing/scoped";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { startServer } from "../../fixtures/server.ts";

let agent;
let server;
let mute;
beforeAll(async () => {
  agent = await startAgent();
  mute = createServer((socket) => socket.on("error", () => {}).resume()).listen(join(agent.dir, "mute"));
  const guests = [`box=${agent.target}`, "here=local:", `down=unix:${agent.dir}/none`, `mute=unix:${agent.dir}/mute`];
  server = await startServer([...guests.flatMap((guest) => ["--guest", guest]), "--answer-within", "2s"], {
    cwd: agent.dir,
  });
  // On a busy machine, a private agent can take longer to start than one call may wait.
  await vi.waitUntil(async () => !(await call("env_ps", { name: "here" })).isError, { timeout: 60_000 });
});
afterAll(async () => {
  await server.close();
  mute.close();
  await agent.stop();
});

const call = (tool, input, options) =>
  server.call(tool, { ...(tool !== "env_list" && { name: "box" }), ...input }, options);
const untilThereIs = (name) => `until [ -e ${agent.dir}/${name} ]; do sleep 0.05; done`;
const create = (name) => writeFileSync(join(agent.dir, name), "");

/** Calls env_wait repeatedly, as a model would, until the command is ready or has ended. */
async function waitFor(input) {
  let all = { output: "", cursor: input.cursor };
  while (!all.ready && !all.done) {
    const answer = await call("env_wait", { ...input, cursor: all.cursor });
    expect(answer).toMatchObject({ isError: false });
    all = { ...answer, output: all.output + answer.output };
  }
  return all;
}

async function freePort() {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = listener.address();
  await once(listener.close(), "close");
  return port;
}

describe.concurrent("when a call is due", () => {
  test.each(["box", "here"])("a command on %s runs on without a reader, after progress and an id", async (name) => {
    const progress = [];
    const command = `echo first; ${untilThereIs(`go-${name}`)}; yes | head -c 10000000; : > ${agent.dir}/end-${name}; echo last; exit 3`;
    const running = await call("env_exec", { name, command }, { onprogress: (each) => progress.push(each) });
    expect(running).toMatchObject({ isError: false, status: "running", exit_code: null, done: false });
    expect(running.text).toContain(`with id ${running.id} and cursor ${running.cursor}`);
    expect(progress.length).toBeGreaterThan(0);
    expect(progress.every((each, n) => each.progress > (progress[n - 1]?.progress ?? 0))).toBe(true);
    create(`go-${name}`);
    await expect.poll(() => existsSync(`${agent.dir}/end-${name}`)).toBe(true);
    const rest = await waitFor({ name, id: running.id, cursor: running.cursor });
    expect(rest.exit_code).toBe(3);
    expect(running.output + rest.output).toMatch(/^first\ny\n/);
    const end = await call("env_read", { name, id: running.id, cursor: 10_000_004 });
    expect(end).toMatchObject({ output: "y\nlast\n", done: true });
  });

  test("a line runs on in its session, which gets its changes at the end", async () => {
    const { id, status } = await call("env_exec", { session: "slow", command: `${untilThereIs("line")}; A=late` });
    expect(status).toBe("running");
    create("line");
    await waitFor({ id });
    expect((await waitFor({ id: (await call("env_exec", { session: "slow", command: "echo $A" })).id })).output).toBe(
      "late\n",
    );
  });

  test("timeout_sec still kills the tree, and env_read says what it killed", async () => {
    const { id } = await call("env_exec", { command: "sleep 600 & wait", timeout_sec: 3 });
    await waitFor({ id });
    const ended = await call("env_read", { id });
    expect(ended).toMatchObject({
      status: "timed_out",
      exit_code: null,
      text: expect.stringMatching(/killed .*sleep \(pid/),
    });
    expect(ended.killed.some(({ pid }) => isRunning(pid))).toBe(false);
  });

  test("a command that never stops printing is answered all the same", async () => {
    const { id, status } = await call("env_exec", {
      command: "while :; do printf '\\r%s' $((n += 1)); sleep 0.02; done",
    });
    expect(status).toBe("running");
    expect((await call("env_read", { id, wait_sec: 300 })).output).toMatch(/^\d+$/);
    await call("env_stop", { id });
  });

  test("every other wait is answered too", async () => {
    const { id } = await call("env_start", { command: "trap '' TERM; exec sleep 600" });
    const port = await freePort();
    const [read, end, pattern, listens, any, sent] = await Promise.all([
      call("env_read", { id, wait_sec: 300 }),
      call("env_wait", { id }),
      call("env_wait", { id, pattern: "never", wait_sec: 600 }),
      call("env_wait", { id, port }),
      call("env_wait", { port }),
      call("env_send", { id, input: "x".repeat(3_000_000) }),
    ]);
    expect(read).toMatchObject({ isError: false, output: "", status: "running" });
    for (const answer of [end, pattern, listens, any]) expect(answer).toMatchObject({ isError: false, ready: false });
    expect(sent).toMatchObject({ isError: true, text: expect.stringContaining("not reading its input") });
    expect((await call("env_send", { id, input: "x" })).text).toContain("earlier input");
    expect((await call("env_stop", { id })).status).toMatch(/^cancell(ing|ed)$/);
  });

  test.each(["down", "mute"])("a guest that is %s is an error", async (name) => {
    expect(await call("env_exec", { name, command: "true" })).toMatchObject({
      isError: true,
      text: expect.stringContaining("UNAVAILABLE"),
    });
    expect((await call("env_list", {})).guests.find((guest) => guest.name === name).reachable).toBe(false);
  });
});

test("a server is waited for by its port and its output, and one that dies says why", async () => {
  const port = await freePort();
  const script = `require("net").createServer().listen(${port}, "127.0.0.1", () => console.log("\\x1b[1mReady on ${port}"))`;
  const { id } = await call("env_start", { script, shell: process.execPath });
  expect(await waitFor({ id, port })).toMatchObject({ ready: true, status: "running" });
  expect(await waitFor({ id, pattern: "(?i)ready on \\d+" })).toMatchObject({
    line: `Ready on ${port}`,
    output: `Ready on ${port}\n`,
  });
  expect((await call("env_wait", { port })).ready).toBe(true);
  const second = await call("env_start", { script, shell: process.execPath });
  expect(await waitFor({ id: second.id, port })).toMatchObject({
    ready: false,
    exit_code: 1,
    output: expect.stringContaining("EADDRINUSE"),
  });
  expect((await call("env_ps", { ended: true })).text).toContain(`${second.id} (exit code 1`);
  for (const [input, cause] of [
    [{ id, pattern: "(" }, "backslash"],
    [{ id, pattern: "a(?=b)" }, "INVALID_ARGUMENT"],
    [{ id, pattern: "a", port }, "not both"],
    [{ id, cursor: 1e6 }, "the output so far ends at"],
    [{ pattern: "a" }, "give the id"],
    [{ id: "mistyped" }, "env_ps lists them"],
  ])
    expect(await call("env_wait", input)).toMatchObject({ isError: true, text: expect.stringContaining(cause) });
  await call("env_stop", { id });
});

test("a full-screen program is read as its screen, from any cursor", async () => {
  const script = `import curses
def main(screen):
    row = 0
    while True:
        screen.erase()
        for n, item in enumerate(["one", "two", "three"]):
            screen.addstr(n + 1, 4, ("> " if n == row else "  ") + item)
        if screen.getch() != curses.KEY_DOWN:
            return row
        row += 1
print("chose", curses.wrapper(main))`;
  const { id } = await call("env_start", { script, shell: "python3", tty: true });
  const menu = { screen: true, output: "\n    > one\n      two\n      three" };
  await expect.poll(() => call("env_read", { id })).toMatchObject(menu);
  const { cursor } = await call("env_read", { id });
  await call("env_send", { id, keys: ["down"] });
  await expect
    .poll(() => call("env_read", { id, cursor }))
    .toMatchObject({ screen: true, output: "\n      one\n    > two\n      three" });
  expect((await call("env_send", { id, keys: ["sideways"] })).text).toContain("there is no key");
  await call("env_send", { id, input: "q" });
  await waitFor({ id });
  expect((await call("env_read", { id, cursor })).output).toBe("chose 1\n");
});

test.runIf(process.getuid() === 0)("--user holds for commands, sessions and files", async () => {
  const own = await agentForTest();
  chmodSync(own.dir, 0o755);
  chmodSync(own.workspace, 0o777);
  writeFileSync(join(own.workspace, "secret"), "root's", { mode: 0o600 });
  const [root, nobody] = await Promise.all(
    [[], ["--user", "nobody"]].map((args) => startServer(["--target", own.target, ...args])),
  );
  onTestFinished(() => Promise.all([root.close(), nobody.close()]));
  for (const session of [undefined, "mine"]) {
    const { id } = await nobody.call("env_exec", { command: "id -un", session });
    expect((await nobody.call("env_read", { id })).output).toBe("nobody\n");
  }
  await nobody.call("env_write_file", { path: "dir/new", content: "" });
  expect(statSync(join(own.workspace, "dir/new")).uid).not.toBe(0);
  chmodSync(join(own.workspace, "dir"), 0);
  const { id } = await root.call("env_start", { command: "cat", session: "roots" });
  for (const [tool, input, cause] of [
    ["env_read_file", { path: "secret" }, "EACCES"],
    ["env_read_file", { path: "secret", start_line: 1 }, "EACCES"],
    ["env_edit_file", { path: "secret", old: "root", new: "" }, "EACCES"],
    ["env_find", { path: "dir" }, "EACCES"],
    ["env_exec", { command: "id", session: "roots" }, "user"],
    ["env_send", { id, input: "x" }, "NOT_FOUND"],
    ["env_read", { id }, "NOT_FOUND"],
    ["env_wait", { id }, "NOT_FOUND"],
    ["env_stop", { id }, "NOT_FOUND"],
  ])
    expect(await nobody.call(tool, input)).toMatchObject({ isError: true, text: expect.stringContaining(cause) });
  expect((await nobody.call("env_ps", {})).commands).toEqual([]);
});
