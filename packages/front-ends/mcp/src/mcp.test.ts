import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runCli, startAgent } from "@guestwire/testing";
import { isRunning } from "@guestwire/testing/scoped";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { startServer } from "../fixtures/server.ts";

let agent;
let server;
beforeAll(async () => {
  agent = await startAgent();
  server = await startServer(
    ["--guest", `box=${agent.target}`, "--guest", "here=local:", "--guest", `down=unix:${agent.dir}/none`],
    { cwd: agent.dir, maxOutput: 1024 },
  );
});
afterAll(async () => {
  await server.close();
  await agent.stop();
});

const call = (tool, input, options) => server.call(tool, input, options);
const exec = (input, options) => call("env_exec", { name: "box", ...input }, options);

async function readAll(id, input) {
  const pages = [];
  while (!pages.at(-1)?.done) {
    pages.push(await call("env_read", { name: "box", id, cursor: pages.at(-1)?.cursor, ...input }));
    expect(pages.at(-1).isError).toBe(false);
  }
  return pages;
}

async function pidIn(name) {
  const path = join(agent.workspace, name);
  await expect.poll(() => existsSync(path) && readFileSync(path, "utf8")).toMatch(/\n/);
  return Number(readFileSync(path, "utf8"));
}

test("lists its tools, and its guests with their state", async () => {
  const { tools } = await server.client.listTools();
  const hints = ({ annotations }) =>
    ["readOnly", "destructive", "idempotent", "openWorld"].filter((hint) => annotations[`${hint}Hint`]).join(" ");
  expect(Object.fromEntries(tools.map((tool) => [tool.name, hints(tool)]))).toEqual({
    env_exec: "destructive openWorld",
    env_list: "readOnly idempotent",
    env_start: "destructive openWorld",
    env_read: "readOnly idempotent",
    env_wait: "readOnly idempotent",
    env_send: "destructive openWorld",
    env_stop: "destructive idempotent",
    env_ps: "readOnly idempotent",
    env_read_file: "readOnly idempotent",
    env_write_file: "destructive idempotent",
    env_edit_file: "destructive",
    env_find: "readOnly idempotent",
  });
  for (const { title, annotations } of tools) {
    // Every tool must give its title and all four hints, because a missing destructiveHint or openWorldHint defaults to
    // true.
    expect(Object.keys(annotations)).toHaveLength(5);
    expect([title, annotations.title]).toEqual([expect.stringMatching(/^[A-Z]/), title]);
  }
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
  const [, head, cut, tail] = /^(1\n2\n.*\n)\[(\d+) bytes cut\]\n(.*\n5000\n)$/s.exec(result.output);
  expect(result).toMatchObject({
    exit_code: 0,
    truncated_bytes: Number(cut),
    text: expect.stringContaining(result.id),
  });
  expect(head.length + Number(cut) + tail.length).toBe(23_893);

  const pages = await readAll(result.id);
  expect(pages.map(({ output }) => output).join("")).toBe(
    Array.from({ length: 5000 }, (_, n) => `${n + 1}\n`).join(""),
  );
  expect(pages.every(({ output }) => output.endsWith("\n"))).toBe(true);
  expect(pages[0].more_bytes).toBe(23_893 - pages[0].cursor);
});

test("a warning between thousands of redraws survives, in one answer of each tool", async () => {
  const redraws = (word) => `for (1..4000) { print "\\r\\e[K\\e[32m${word} $_/4000\\e[0m" } print "\\n";`;
  const script = `${redraws("fetch")} print "warning: no licence\\n"; ${redraws("build")}`;
  const output = "fetch 4000/4000\nwarning: no licence\nbuild 4000/4000\n";
  const result = await exec({ script, shell: "perl" });
  expect(result).toMatchObject({ output, text: `${output}[exit code 0]` });
  for (const tool of ["env_read", "env_wait"])
    expect(await call(tool, { name: "box", id: result.id })).toMatchObject({ output, done: true });
});

test("binary data is a note, and the exact bytes are there by id", async () => {
  const bytes = Buffer.from(Array.from({ length: 768 }, (_, n) => 255 - (n % 256)));
  writeFileSync(join(agent.workspace, "data"), bytes);
  const result = await exec({ command: "printf '\\033[1mone\\r\\n'; cat data; echo two" });
  expect(result).toMatchObject({ output: "one\n[768 bytes of binary data]\ntwo\n", binary: true });
  const pages = await readAll(result.id, { encoding: "base64" });
  expect(Buffer.concat(pages.map(({ output }) => Buffer.from(output, "base64")))).toEqual(
    Buffer.concat([Buffer.from("\x1b[1mone\r\n"), bytes, Buffer.from("two\n")]),
  );
  expect((await readAll(result.id, { encoding: "utf8" }))[0].output.slice(0, 9)).toBe("\x1b[1mone\r\n");
});

test("a sequence that is split between two reads shows in neither", async () => {
  const command = "printf 'a\\033[3'; read _; printf '1mb\\342\\202'; read _; printf '\\254'";
  const { id } = await call("env_start", { name: "box", command });
  let cursor = 0;
  for (const output of ["a", "b", "€"]) {
    const page = await call("env_read", { name: "box", id, cursor, wait_sec: 30 });
    expect(page.output).toBe(output);
    cursor = page.cursor;
    await call("env_send", { name: "box", id, keys: ["enter"] });
  }
});

test("a long list of killed processes is cut short and counted", async () => {
  const { id } = await call("env_start", {
    name: "box",
    command: "for n in $(seq 30); do sleep 600 & done; echo up; wait",
  });
  await call("env_wait", { name: "box", id, pattern: "up" });
  expect(await call("env_stop", { name: "box", id })).toMatchObject({ status: "cancelled", killed_count: 31 });
  expect(await call("env_read", { name: "box", id })).toMatchObject({ output: "up\n", killed_count: 31 });
});

test("a session keeps what env_exec changes, and env holds for one command", async () => {
  const session = "main";
  const first = await exec({ session, command: "mkdir -p app && cd app && A=kept && greet() { echo hi; }" });
  expect(first).toMatchObject({ exit_code: 0, new_session: true });
  const second = await exec({ session, script: 'greet\necho "$A $B $(basename "$PWD")"', env: { B: "a b" } });
  expect([second.output, second.new_session]).toEqual(["hi\nkept a b app\n", undefined]);
  const { id } = await call("env_start", { name: "box", session, command: 'echo "$A,$B"; A=lost' });
  expect((await call("env_wait", { name: "box", id })).output).toBe("kept,\n");
  expect((await exec({ session, command: "echo $A" })).output).toBe("kept\n");
  expect((await exec({ command: 'echo "$A,$B"', env: { B: "1" } })).output).toBe(",1\n");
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
  const { id, pid: background } = await only.call("env_start", { command: "exec sleep 600" });
  only.call("env_exec", { command: "echo $$ > left; exec sleep 600" }).catch(() => {});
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
  [{ command: "true", env: { "A B": "1" } }, "A B"],
  [{ command: "true", session: "s", shell: "perl" }, "leave out shell"],
])("%j is an error that names its cause", async (input, cause) => {
  expect(await exec(input)).toMatchObject({ isError: true, text: expect.stringContaining(cause) });
});

test("a pattern is waited for from the cursor on", async () => {
  const { id } = await call("env_start", { name: "box", command: "echo built 1; read _; echo built 2" });
  const wait = (input) => call("env_wait", { name: "box", id, pattern: "built", ...input });
  const { line, cursor } = await wait({});
  expect([line, (await wait({ cursor, wait_sec: 0 })).ready]).toEqual(["built 1", false]);
  await call("env_send", { name: "box", id, input: "\n" });
  expect(await wait({ cursor })).toMatchObject({ line: "built 2", output: "built 2\n" });
});

test("a host of the 2026-07-28 revision gets progress, and answers within the limit", async () => {
  const modern = await startServer(["--target", agent.target], { maxOutput: 1024, revision: "2026-07-28" });
  onTestFinished(() => modern.close());
  const onprogress = () => writeFileSync(join(agent.workspace, "progress"), "");
  const command = "until [ -e progress ]; do sleep 0.05; done; printf %05000d 0";
  expect((await modern.call("env_exec", { command }, { onprogress })).truncated_bytes).toBeGreaterThan(4000);
});

test("an error is kept within the limit too", async () => {
  expect((await exec({ command: "true", name: "x".repeat(2000) })).text).toMatch(/there is no guest "x+…$/);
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

  test("is interrupted by Ctrl-C, and listed until then", async () => {
    const { id } = await call("env_start", { name, command: "echo up; exec sleep 600", command_name: "nap" });
    await call("env_wait", { name, id: "nap", pattern: "^up$" });
    expect((await call("env_ps", { name })).commands[0]).toMatchObject({
      id,
      command_name: "nap",
      command: "echo up; exec sleep 600",
      status: "running",
    });
    expect((await call("env_start", { name, command: "true", command_name: "nap" })).text).toContain("ALREADY_EXISTS");
    await call("env_send", { name, id: "nap", keys: ["ctrl-c"] });
    expect(await call("env_wait", { name, id: "nap" })).toMatchObject({ ready: true, exit_code: 130 });
    expect((await call("env_ps", { name })).text).not.toContain(id);
    expect((await call("env_send", { name, id, input: "x" })).text).toContain("has ended");
  });

  test("has a terminal on which a REPL answers and Ctrl-C works", async () => {
    const { id } = await call("env_start", { name, command: "python3 -q", tty: true });
    const typed = async (input, { cursor }, ending) => {
      await call("env_send", { name, id, ...input });
      return readUntil(id, cursor, ({ output }) => ending.test(output));
    };
    const prompt = await readUntil(id, 0, ({ output }) => output.endsWith(">>> "));
    const sum = await typed({ input: "6 * 7\n" }, prompt, /\n42\n>>> $/);
    expect(sum.output).toContain(">>> 6 * 7\n");
    const busy = await typed({ input: "import time; print(1 + 1); time.sleep(600)\n" }, sum, /^2\n/m);
    expect(busy.output).not.toContain("42");
    const interrupted = await typed({ keys: ["ctrl-c"] }, busy, /KeyboardInterrupt\n>>> $/);
    expect(interrupted.output).not.toMatch(/\r|\p{Control}\[\d/u);
    await typed({ input: "3 * 3\n" }, interrupted, /\n9\n>>> $/);
    await call("env_send", { name, id, eof: true });
    expect((await call("env_wait", { name, id })).exit_code).toBe(0);
  });

  test("never blocks, says what it no longer has, and is stopped with its children", async () => {
    const { id } = await call("env_start", { name, command: "head -c 20000000 /dev/zero; sleep 600 & echo end; wait" });
    await expect.poll(async () => (await call("env_read", { name, id, cursor: 20_000_000 })).output).toBe("end\n");
    const oldest = () => call("env_read", { name, id, encoding: "base64" });
    await expect.poll(async () => (await oldest()).skipped_bytes).toBe(20_000_004 - 16 * 2 ** 20);
    expect(await call("env_wait", { name, id, wait_sec: 0 })).toMatchObject({
      output: `[${16 * 2 ** 20 - 4} bytes of binary data]\nend\n`,
      skipped_bytes: 20_000_004 - 16 * 2 ** 20,
    });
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
  expect(first.next_offset).toBe(Buffer.byteLength(first.content));
  let read = first.content;
  for (let part = first; part.next_offset; read += part.content)
    part = await call("env_read_file", { name: "box", path: "a/b.txt", offset: part.next_offset });
  expect(read).toBe(content);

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
  [["--target", "local:", "--answer-within", "0"], "give 1s to 1d"],
  [["--target", "local:", "--user", ""], "--user is empty"],
])("guestwire mcp %j is refused at once", async (args, cause) => {
  expect(await runCli(["mcp", ...args])).toMatchObject({
    code: 125,
    stdout: "",
    stderr: expect.stringContaining(cause),
  });
});
