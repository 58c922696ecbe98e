import { connect } from "@guestwire/client";
import { agentForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";

async function guest(...args) {
  const vm = await connect((await agentForTest({ args })).target);
  onTestFinished(() => vm.close());
  const sh = async (line, options) =>
    Buffer.from((await vm.execShell(line, { login: false, ...options })).stdout).toString();
  return { vm, sh };
}

test("with no option set, a program opens 2,000 files", async () => {
  const { sh } = await guest();
  expect(await sh(`perl -e 'open($f[$_], "<", "/dev/null") or die for 1..2000; print "opened"'`)).toBe("opened");
});

test("--ulimit sets defaults, which a request overrides and SetDefaults leaves alone", async () => {
  const { vm, sh } = await guest("--ulimit", "nofile=100:200,core=0", "--ulimit", "cpu=500:unlimited");
  const look = "echo $(ulimit -Sn) $(ulimit -Hn) $(ulimit -Hc) $(ulimit -St) $(ulimit -Ht)";
  expect(await sh(look)).toBe("100 200 0 500 unlimited\n");
  await vm.setDefaults({ env: { A: "b" } });
  expect(await sh(look, { limits: { rlimits: { nofile: { soft: 300, hard: 400 } } } })).toBe(
    "300 400 0 500 unlimited\n",
  );
});

test("unlimited open files are as many as the agent may have", async () => {
  const { sh } = await guest();
  const hard = Number(await sh("ulimit -Hn"));
  const limitsWith = (nofile) => sh("echo $(ulimit -Sn) $(ulimit -Hn)", { limits: { rlimits: { nofile } } });
  expect(await limitsWith(Infinity)).toBe(`${hard} ${hard}\n`);
  expect(await limitsWith({ soft: 100, hard: Infinity })).toBe(`100 ${hard}\n`);
});

test.each([
  ["nofile", "give NAME=SOFT"],
  ["nofile=1k", "give NAME=SOFT"],
  ["files=1", "name one of"],
  ["nofile=2:1", "above the hard one"],
  ["nofile=99999999999", "raise the agent's own hard limit"],
])("an agent with --ulimit %s does not start", async (value, reason) => {
  await expect(agentForTest({ args: ["--ulimit", value] })).rejects.toThrow(reason);
});

test("arguments and variables are bounded by the kernel, whose bound follows the stack limit", async () => {
  const { vm } = await guest();
  const text = "x".repeat(100_000);
  const env = Object.fromEntries(Array.from({ length: 15 }, (_, index) => [`V${index}`, text]));
  const request = { command: "true", args: Array(15).fill(text), env };
  const withStack = (soft) => vm.exec({ ...request, limits: { rlimits: { stack: { soft, hard: soft } } } });
  await expect(withStack(8 << 20)).rejects.toMatchObject({
    code: "START_FAILED",
    detail: { errno: "E2BIG" },
    message: expect.stringContaining("a quarter of the stack limit"),
  });
  expect((await withStack(16 << 20)).exit).toEqual({ kind: "exited", code: 0 });
  expect((await vm.exec({ command: "true", args: Array(200_000).fill("") })).exit).toEqual({ kind: "exited", code: 0 });
});
