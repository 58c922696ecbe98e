import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { builtFile } from "@guestwire/linux";
import { startAgent, type TestAgent } from "@guestwire/testing";
import { startOpenSsh, startQemuGuestAgent } from "@guestwire/testing/peers";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { runConformance, shellQuote } from "../index.ts";

const data = randomBytes(300_000);
const cases = Object.entries({
  async bytes(t) {
    const result = await t.exec({ ...t.sh("cat; printf e >&2; exit 7"), stdin: data });
    t.like("the result", result, { stdout: data, stderr: "e", exit: { code: 7 } });
  },
  async quoting(t) {
    const args = ["[%s]", "", "a b", "$HOME", "*", "it's\n", "a=b"];
    t.bytes("stdout", (await t.exec({ command: "printf", args })).stdout, "[][a b][$HOME][*][it's\n][a=b]");
  },
  async dialogue(t) {
    const child = await t.spawn({ ...t.sh("printf 'name? '; cat"), openStdin: true });
    await child.readUntil("name? ");
    await child.write("bo");
    await child.endInput();
    t.like("the result", await child.finish(), { stdout: "name? bo", exit: { code: 0 } });
  },
  async signal(t) {
    if (!t.has("exit-signal")) t.unsupported("no signals");
    t.equal("the exit", (await t.exec(t.sh("kill -KILL $$"))).exit, { signal: 9 });
  },
  async refusal(t) {
    if (!t.has("start-error")) t.unsupported("no refusals");
    await t.rejects("a missing program", t.exec({ command: `${t.dir}/none` }), "START_FAILED");
  },
  deadline: async (t) =>
    t.like("the result", await t.exec({ ...t.sh("sleep 600"), timeoutMs: t.patience(300) }), { status: "timed_out" }),
  protocol: (t) => t.rejects("Get", t.process.get({ id: t.id() }), { code: "NOT_FOUND", rpcStatus: "not_found" }),
}).map(([name, run]) => ({ name, rules: [], run }));

async function notPassed(backend) {
  const { results } = await runConformance({ backend, cases });
  return results
    .filter(({ verdict }) => verdict !== "passed")
    .map(({ name, verdict, reason }) => (verdict === "unsupported" ? name : `${name} ${verdict}: ${reason}`));
}

const token = "the-token";
let agent: TestAgent;
beforeAll(async () => {
  agent = await startAgent({ env: { GUESTWIRE_AGENT_TOKEN: token } });
});
afterAll(() => agent.stop());

const wires = ["connect", "grpc", "grpc-web"].flatMap((protocol) =>
  ["binary", "json"].flatMap((encoding) =>
    (protocol === "grpc" ? ["2"] : ["2", "1.1"]).map((http) => ({ protocol, encoding, http })),
  ),
);

test.each(wires)("$protocol, $encoding, HTTP/$http", async (wire) => {
  expect(await notPassed({ target: agent.target, token, wire })).toEqual([]);
});

test("a URL with a path, behind a proxy that speaks only HTTP/1.1", async () => {
  const types = new Set();
  const proxy = createServer((incoming, outgoing) => {
    if (!incoming.url.startsWith("/guests/a/")) return outgoing.writeHead(404).end();
    types.add(incoming.headers["content-type"]);
    const { method, headers } = incoming;
    const call = request({
      socketPath: agent.socketPath,
      path: incoming.url.slice("/guests/a".length),
      method,
      headers,
    });
    call.on("response", (reply) => reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers)));
    incoming.pipe(call.on("error", () => outgoing.destroy()));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const target = `http://127.0.0.1:${proxy.address().port}/guests/a`;
  expect(await notPassed({ target, token, wire: { encoding: "json" } })).toEqual([]);
  expect(types).toEqual(new Set(["application/json", "application/connect+json"]));
  await expect(notPassed({ target })).rejects.toThrow(/UNAUTHENTICATED/);
});

test("a private agent on a pipe", async () => {
  const words = [process.execPath, builtFile("guestwire-agent.cjs"), "--listen", "stdio:", "--workspace", agent.dir];
  expect(await notPassed({ target: `command:${words.map(shellQuote).join(" ")}` })).toEqual([]);
});

test("a tool that has no signals may report one as a shell does", async () => {
  const killed = (signal) => ({
    ...{ name: `signal-${signal}`, rules: [] },
    run: async (t) => t.like("the result", await t.exec(t.sh("sh -c 'kill -KILL $$'; exit $?")), { exit: { signal } }),
  });
  const verdicts = async (backend) =>
    (await runConformance({ backend, cases: [killed(9), killed(15)] })).results.map(({ verdict }) => verdict);
  expect(await verdicts({ via: "env" })).toEqual(["passed", "failed"]);
  expect(await verdicts({ target: agent.target, token })).toEqual(["failed", "failed"]);
});

test("a command prefix", async () => {
  expect(await notPassed({ via: "env" })).toEqual(["signal", "refusal", "deadline", "protocol"]);
});

test("OpenSSH", { timeout: 900_000 }, async () => {
  const ssh = await startOpenSsh();
  onTestFinished(() => ssh.stop());
  expect(await notPassed({ viaShell: ssh.prefix })).toEqual(["signal", "refusal", "deadline", "protocol"]);
});

test("qemu-guest-agent", { timeout: 900_000 }, async () => {
  const qga = await startQemuGuestAgent();
  onTestFinished(() => qga.stop());
  expect(await notPassed({ qga: qga.socketPath })).toEqual(["dialogue", "deadline", "protocol"]);
});
