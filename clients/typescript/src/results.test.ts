import { expect, test } from "vitest";
import { open, sh, sharedAgent } from "../fixtures/guest.ts";

const agent = sharedAgent();
const messageOf = (promise: Promise<unknown>) => promise.then(String, (error) => error.message);

test("a result has its texts, and is still plain data", async () => {
  const vm = await open(agent.target);
  const result = await vm.exec(sh(String.raw`printf '\357\273\277caf\303\251\377'; printf err >&2`));
  expect([result.stdoutText, result.stderrText, result.ok]).toEqual(["\ufeffcafé\ufffd", "err", true]);
  expect(result.check()).toBe(result);
  expect(Object.keys(result)).toEqual(["stdout", "stderr", "exit", "record", "truncated", "stdoutCut", "stderrCut"]);
  expect(structuredClone(result).record).toStrictEqual(result.record);
  expect(result).toStrictEqual({ ...result });
});

test("the halves of two characters at a cut do not make a third", async () => {
  const vm = await open(agent.target);
  const result = await vm.exec({ ...sh("printf 'aé----üz'"), maxOutputBytes: 4, onOverflow: "truncate" });
  expect(result.stdoutText).toBe("a\ufffd\ufffdz");
});

test.each([
  ["echo out; printf '\\033[2Jbad\\n' >&2; exit 3", 'exited with code 3: "\\u001b[2Jbad"'],
  ["echo 1 failed; exit 1", 'exited with code 1: "1 failed"'],
  ["kill -9 $$", "was ended by SIGKILL"],
])("check names the line, the exit and the last words of %s", async (line, ending) => {
  const result = await (await open(agent.target)).execShell(line, { login: false });
  expect(result.ok).toBe(false);
  const message = `${JSON.stringify(line)} ${ending}`;
  const detail = { executionId: result.record.id, started: "yes", result };
  expect(result.check).toThrow(expect.objectContaining({ code: "COMMAND_FAILED", message, detail }));
});

test("errors name an option as the caller spelled it, and the line and not the shell", async () => {
  const vm = await open(agent.target);
  await expect(vm.exec({ command: "true", timeoutMs: 2 ** 31 })).rejects.toMatchObject({
    message: expect.stringMatching(/^timeoutMs has \d+ ms, and max_timeout_ms is/),
    detail: { field: "timeout_ms" },
  });
  expect(await messageOf(vm.spawnShell(":", { retainBytes: 2 ** 40 }))).toMatch(/^retainBytes has/);
  expect(await messageOf(vm.terminal({ cols: 70_000 }))).toMatch(/^cols is 70000/);
  expect(await messageOf(vm.exec({ command: "true", cwd: "timeout_ms" }))).toMatch(/^cwd "timeout_ms" is relative/);
  expect(await messageOf(vm.execShell("a\0b"))).toMatch(/^the shell line holds a NUL/);
  expect(await messageOf(vm.execScript(":", { args: ["\0"] }))).toMatch(/^args holds a NUL/);
  expect(await messageOf(vm.execShell("sleep 60", { timeoutMs: 50 }))).toMatch(
    /^"sleep 60" was stopped at its deadline/,
  );
});
