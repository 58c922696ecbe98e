import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { open, sh, sharedAgent, utf8 } from "../../fixtures/guest.ts";
import { connect } from "../index.ts";
import { createTransport } from "../proto.ts";

const agent = sharedAgent();
const ran = sh(": > ran");
const HALF = "a\ud83d";

async function expectRefusal(use, field, words) {
  const vm = await open(agent.target);
  await expect((async () => use(vm))()).rejects.toMatchObject({
    code: "INVALID_ARGUMENT",
    message: expect.stringContaining(words),
    detail: { field },
  });
  expect(existsSync(join(agent.workspace, "ran"))).toBe(false);
}

test.for([
  ["timeout", "timeoutMs", (vm) => vm.exec({ ...ran, timeout: 500 })],
  ["uid", "user", (vm) => vm.exec({ ...ran, uid: 1000 })],
  ["limits.memory", "limits.memoryBytes", (vm) => vm.exec({ ...ran, limits: { memory: 5e7 } })],
  [
    "limits.rlimits.nofile.hrad",
    "limits.rlimits.nofile.hard",
    (vm) => vm.exec({ limits: { rlimits: { nofile: { hrad: 1 } } } }),
  ],
  ["maxBuffer", "maxOutputBytes", (vm) => vm.execShell(": > ran", { maxBuffer: 1 })],
  ["kill_grace_ms", "killGraceMs", (vm) => vm.execScript(": > ran", { kill_grace_ms: 1 })],
  ["detach", "detached", (vm) => vm.spawn({ ...ran, detach: true })],
  ["columns", "cols", (vm) => vm.terminal({ ...ran, columns: 1 })],
  ["readonly", "readOnly", (vm) => vm.attach("a", { readonly: true })],
  ["status", "statuses", (vm) => vm.executions.list({ status: ["running"] })],
  ["grace", "killGraceMs", async (vm) => (await vm.spawn(sh(":"))).cancel({ grace: 1 })],
  ["defaults.expiresIn", "defaults.expiresInMs", (vm) => vm.restored({ defaults: { expiresIn: 1 } })],
  ["recursive", "createParents", (vm) => vm.files.makeDirectory("ran/a", { recursive: true })],
  ["exclusiv", "exclusive", (vm) => vm.files.write("ran", "", { exclusiv: true })],
  ["ofset", "offset", (vm) => vm.files.readStream("a", { ofset: 1 })],
  ["timeout", "timeoutMs", (vm) => vm.waitForPort(1, { timeout: 1 })],
  ["reconnect", "reconnectMs", () => connect(agent.target, { reconnect: 1 })],
  ["tokn", "token", () => createTransport(agent.target, { tokn: "a" })],
])("the option %s is refused, and %s is named", ([field, nearest, use]) =>
  expectRefusal(use, field, `The nearest is ${nearest},`),
);

test.for([
  ["user", "of type number", (vm) => vm.exec({ ...ran, user: 1000 })],
  ["detached", "of type string", (vm) => vm.spawn({ ...ran, detached: "false" })],
  ["env", "of type Map", (vm) => vm.exec({ ...ran, env: new Map([["A", "b"]]) })],
  ["env", "of type Array", (vm) => vm.exec({ ...ran, env: ["A=b"] })],
  ["args[1]", "is missing", (vm) => vm.exec({ command: "touch", args: ["ran", undefined] })],
  ["signal", "of type AbortController", (vm) => vm.exec({ ...ran, signal: new AbortController() })],
  ["options", "of type string", (vm) => vm.exec("touch ran")],
  ["options", "an argument too many", (vm) => vm.exec(ran, { timeoutMs: 1 })],
  ["readOnly", "is for reattaching", (vm) => vm.terminal({ ...ran, readOnly: true })],
])("%s is refused when it is wrong: %s", ([field, words, use]) => expectRefusal(use, field, words));

test.for([
  ["args[0]", (vm) => vm.exec({ command: "touch", args: [HALF, "ran"] })],
  ["env.A", (vm) => vm.exec({ ...ran, env: { A: HALF } })],
  ["cwd", (vm) => vm.exec({ ...ran, cwd: `/${HALF}` })],
  ["a name in labels", (vm) => vm.spawn({ ...ran, labels: { [HALF]: "a" } })],
  ["stdin", (vm) => vm.exec({ ...ran, stdin: HALF })],
  ["command", (vm) => vm.execShell(`: > ran ${HALF}`)],
  ["input", async (vm) => (await vm.spawn(sh(":"))).stdin.getWriter().write(HALF)],
  ["content", (vm) => vm.files.write("ran", HALF)],
])("half of a surrogate pair in %s is refused, and never becomes U+FFFD", ([field, use]) =>
  expectRefusal(use, field, "half of a surrogate pair"),
);

test("whole pairs, process.env and options that are undefined are taken", async () => {
  const vm = await open(agent.target);
  const env = Object.assign(Object.create(null), { A: "😀", B: undefined });
  const { stdout } = await vm.exec({ ...sh('printf %s "$A$B"'), env, user: undefined, other: undefined });
  expect(utf8(stdout)).toBe("😀");
  await expect(vm.executions.list({ labels: process.env, statuses: ["none"] })).rejects.toMatchObject({
    detail: { field: "statuses" },
  });
});
