import { expect, test } from "vitest";
import { failureOf, open, readUntil, sharedAgent } from "../fixtures/guest.ts";

const agent = sharedAgent();

test("a program, a terminal and live output all see the session", async () => {
  const vm = await open(agent.target);
  await using session = await vm.session({ login: false });
  let told = "";
  await session.run("export WORD='a b'; echo set", { onStdout: (text) => (told += text) });
  const program = { command: "printenv", args: ["WORD"], session: session.name };
  expect([told, (await vm.exec(program)).stdoutText]).toEqual(["set\n", "a b\n"]);
  await readUntil(await vm.terminal(program), "a b");
});

test("disposing closes only a session that has no name", async () => {
  const vm = await open(agent.target);
  for (const name of [undefined, "kept"]) await (await vm.session({ name }))[Symbol.asyncDispose]();
  expect((await vm.sessions()).map(({ name }) => name)).toEqual(["kept"]);
});

test("options that a session would ignore are refused", async () => {
  const vm = await open(agent.target);
  const session = await vm.session();
  const refusal = (field: string) => ({ code: "INVALID_ARGUMENT", field });
  expect(await failureOf(vm.execShell(":", { session: session.name, shell: "bash" }))).toEqual(refusal("shell"));
  expect(await failureOf(session.run(":", { login: false }))).toEqual(refusal("login"));
  expect(await failureOf(vm.spawnShell(":", { background: true }))).toEqual(refusal("background"));
});
