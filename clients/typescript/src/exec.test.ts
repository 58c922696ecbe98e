import { randomBytes } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { isRunning } from "@guestwire/testing/scoped";
import { expect, test, vi } from "vitest";
import { open, sh, sharedAgent, utf8 } from "../fixtures/guest.ts";
import { VMError } from "./index.ts";
import { ConnectError, createClient, createTransport, ProcessService } from "./proto.ts";

const agent = sharedAgent();
const failure = (promise) =>
  promise.then(
    () => expect.fail("it succeeded"),
    (error) => error,
  );

test("gives both streams, the exit and a record of plain values", async () => {
  const vm = await open(agent.target);
  const options = { cwd: "/tmp", env: { WHO: "you", NOT: undefined }, labels: { a: "b" } };
  const { stdout, stderr, exit, record } = await vm.exec({
    ...sh('echo "$WHO" "$PWD"; echo e >&2; exit 7'),
    ...options,
  });
  expect([utf8(stdout), utf8(stderr), exit]).toEqual(["you /tmp\n", "e\n", { kind: "exited", code: 7 }]);
  expect(record).toMatchObject({ status: "exited", outputBytes: 11, envNames: ["WHO"], labels: { a: "b" } });
  expect(record.instanceId).toBe(vm.info.instanceId);
  expect(JSON.parse(JSON.stringify(record))).toStrictEqual(record);
});

test.each([
  ["kill -KILL $$", { kind: "signaled", signal: "SIGKILL", signalNumber: 9 }],
  ["kill -40 $$", { kind: "signaled", signal: null, signalNumber: 40 }],
  ["exit 137", { kind: "exited", code: 137 }],
])("`%s` ends as itself", async (script, exit) => {
  expect((await (await open(agent.target)).exec(sh(script))).exit).toEqual(exit);
});

test("carries 12 MiB of any bytes in and out", async () => {
  const vm = await open(agent.target);
  const stdin = randomBytes(12 << 20);
  expect(stdin.equals((await vm.exec({ command: "cat", stdin, maxOutputBytes: stdin.length })).stdout)).toBe(true);
});

test("passes arguments unchanged, also those that are not UTF-8", async () => {
  const vm = await open(agent.target);
  const { stdout } = await vm.exec({ command: "printf", args: ["[%s]", "", "$HOME *", Uint8Array.of(0xff)] });
  expect(Buffer.from(stdout).toString("latin1")).toBe("[][$HOME *][\xff]");
});

test("a caller may use its buffers again as soon as a start has been called", async () => {
  const vm = await open(agent.target);
  const [script, argument] = [Buffer.from('echo "script $1"'), Buffer.from("argument")];
  const calls = [vm.exec({ command: "echo", args: [argument] }), vm.spawn({ script, scriptArgs: ["x"] })];
  script.fill(35);
  argument.fill(35);
  const [result, child] = await Promise.all(calls);
  expect([utf8(result.stdout), await new Response(child.stdout).text()]).toEqual(["argument\n", "script x\n"]);
});

test("runs shell strings and scripts", async () => {
  const vm = await open(agent.target);
  expect((await vm.execShell("true")).record).toMatchObject({ command: "/bin/sh", args: ["-lc", "true"] });
  const merged = await vm.execShell("echo 1; echo 2 >&2; echo $0", { shell: "sh", login: false, mergeStderr: true });
  expect(utf8(merged.stdout)).toBe("1\n2\nsh\n");
  expect(utf8((await vm.execScript('read x; echo "$1 $x"', { args: ["a b"], stdin: "in\n" })).stdout)).toBe("a b in\n");
});

test("a PATH that was asked for outlasts the login profile, for a shell string and for a script", async () => {
  const vm = await open(agent.target);
  const home = join(agent.workspace, "home");
  await vm.files.write(`${home}/.profile`, "PATH=/usr/bin:/bin; export PROFILE=read\n", { createParents: true });
  await vm.files.write(`${home}/tool`, "#!/bin/sh\necho $PROFILE\n", { mode: 0o755 });
  const env = { HOME: home, PATH: `${home}:/usr/bin:/bin` };
  expect(utf8((await vm.execShell("tool", { env })).stdout)).toBe("read\n");
  expect(utf8((await vm.execScript("tool", { env, login: true })).stdout)).toBe("read\n");
});

test("a program that never started is START_FAILED", async () => {
  const error = await failure((await open(agent.target)).exec({ command: "true", cwd: "/nonexistent" }));
  expect(error).toBeInstanceOf(VMError);
  expect(error).toMatchObject({ code: "START_FAILED", detail: { step: "cwd", errno: "ENOENT", started: "no" } });
});

test("a timeout is never a success, whatever the exit", async () => {
  const error = await failure(
    (await open(agent.target)).exec({ ...sh('trap "exit 0" TERM; sleep 60 & wait'), timeoutMs: 500 }),
  );
  expect(error).toMatchObject({
    code: "TIMED_OUT",
    detail: { started: "yes", result: { record: { status: "timed_out" } } },
  });
});

test("too much output stops the program, or is cut where that was asked for", async () => {
  const vm = await open(agent.target);
  const error = await failure(vm.exec({ command: "yes", maxOutputBytes: 10 }));
  expect(error).toMatchObject({ code: "QUOTA_EXCEEDED", detail: { maxOutputBytes: 10 } });
  expect(utf8(error.detail.result.stdout)).toBe("y\n".repeat(5));
  const cut = await vm.exec({ ...sh("printf 0123456789"), maxOutputBytes: 4, onOverflow: "truncate" });
  expect([utf8(cut.stdout), cut.truncated, cut.stdoutCut]).toEqual(["0189", true, { offset: 2, bytes: 6 }]);
});

test("an abort rejects once the tree is gone, with the output so far", async () => {
  const vm = await open(agent.target);
  const abort = new AbortController();
  const script = 'trap "" TERM; sleep 60 & echo $!; : > aborting; wait';
  const failed = failure(vm.exec({ ...sh(script), killGraceMs: 100, signal: abort.signal }));
  await expect.poll(() => existsSync(`${agent.workspace}/aborting`)).toBe(true);
  abort.abort();
  const error = await failed;
  expect(error).toMatchObject({ code: "ABORTED", detail: { started: "yes", result: { exit: { signal: "SIGKILL" } } } });
  expect(utf8(error.detail.result.stdout)).toMatch(/^\d+\n$/);
  expect(isRunning(Number(utf8(error.detail.result.stdout)))).toBe(false);
  expect(await failure(vm.exec({ command: "true", signal: abort.signal }))).toMatchObject({
    code: "ABORTED",
    detail: { started: "no" },
  });
});

test("many calls may share a signal without a warning", async () => {
  const vm = await open(agent.target);
  const warn = vi.spyOn(process, "emitWarning");
  const { signal } = new AbortController();
  await Promise.all(Array.from({ length: 30 }, () => vm.exec({ command: "true", signal })));
  expect(warn).not.toHaveBeenCalled();
});

test("an id runs once, and not under another instance", async () => {
  const vm = await open(agent.target);
  const once = { ...sh("echo x >> once"), id: "once" };
  await Promise.all([vm.exec(once), vm.exec(once)]);
  await expect(vm.exec({ command: "true", id: "once" })).rejects.toMatchObject({ code: "ALREADY_EXISTS" });
  await expect(vm.exec({ ...once, id: "other", instanceId: "earlier" })).rejects.toMatchObject({ code: "INTERRUPTED" });
  expect(readFileSync(`${agent.workspace}/once`, "utf8")).toBe("x\n");
});

test("resource limits are applied", async () => {
  const vm = await open(agent.target);
  const limits = { rlimits: { nofile: { soft: 64, hard: 128 }, core: 0 } };
  expect(utf8((await vm.exec({ ...sh("ulimit -Sn; ulimit -Hn; ulimit -Hc"), limits })).stdout)).toBe("64\n128\n0\n");
});

test.each([
  [{ timeoutMs: -1 }, "timeoutMs"],
  [{ timeoutMs: 2 ** 40 }, "timeoutMs"],
  [{ maxOutputBytes: 1.5 }, "maxOutputBytes"],
  [{ args: "-l" }, "args"],
  [{ args: [1] }, "args[0]"],
  [{ env: { PORT: 80 } }, "PORT"],
  [{ afterExit: "toString" }, "leave, follow, kill"],
  [{ stdin: {} }, "stdin"],
  [{ id: "" }, "id"],
  [{ cwd: "relative" }, "cwd"],
  [{ env: { "A-B": "1" } }, "A-B"],
])("%j is refused by name", async (options, words) => {
  await expect((await open(agent.target)).exec({ command: "true", ...options })).rejects.toMatchObject({
    code: "INVALID_ARGUMENT",
    message: expect.stringContaining(words),
  });
});

test("the generated stubs reach any target", async () => {
  const transport = createTransport(agent.target);
  const client = createClient(ProcessService, transport);
  expect(utf8((await client.exec({ command: "echo", args: ["bare"] })).stdout)).toBe("bare\n");
  await expect(client.get({ id: "unknown" })).rejects.toBeInstanceOf(ConnectError);
  await transport.close();
});
