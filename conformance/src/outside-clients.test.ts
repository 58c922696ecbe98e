// Runs the examples of docs/curl.md, which call the agent with general tools such as curl and grpcurl.
import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { startAgent, startCommand, type TestAgent } from "@guestwire/testing";
import { provideGrpcurl } from "@guestwire/testing/peers";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";

const root = fileURLToPath(new URL("../../", import.meta.url));
const page = readFileSync(`${root}docs/curl.md`, "utf8");
/** The page's `console` blocks. Each has commands after "$ ", and then their output, in which "…" matches anything. */
const examples = [...page.matchAll(/^```console\n(.*?)^```/gms)].map(([, block]) => {
  const command = /^\$ (?:.*\\\n)*.*\n/gm;
  const script = block.match(command).map((line) => line.slice(2));
  return { title: script[0].replace(/\\\n */g, "").slice(0, 110), script, output: block.replace(command, "") };
});

let agent: TestAgent;
let PATH: string;

beforeAll(async () => {
  PATH = [dirname(await provideGrpcurl()), `${root}node_modules/.bin`, process.env.PATH].join(":");
  agent = await startAgent();
}, 1_200_000);
afterAll(() => agent.stop());

const run = (script, env) => startCommand(["/bin/sh", "-ec", script], { cwd: root, env: { PATH, ...env } }).result;
const squeeze = (text) => text.replace(/\s+/g, "");

test("the page has examples of each tool", () => {
  const tools = examples.flatMap(({ script }) => script.map((line) => line.split(" ")[0]));
  expect(tools).toEqual(expect.arrayContaining(["call", "grpcurl", "buf"]));
});

test.each(examples)("$title", async ({ script, output }) => {
  const setUp = /^```sh\n(call\(\).*?)^```/ms.exec(page)[1];
  const result = await run(setUp + script.join(""), { SOCKET: agent.socketPath });
  expect(result).toMatchObject({ code: 0 });
  const parts = squeeze(output).split("…");
  const literal = (part) => part.replace(/[^\w]/g, "\\$&");
  expect(squeeze(result.stdout)).toMatch(new RegExp(`^${parts.map(literal).join(".*")}$`));
});

test("each tool reports an error with its typed detail", async () => {
  const env = { SOCKET: agent.socketPath, GET: "guestwire.v1.ProcessService/Get", BODY: '{"id":"none"}' };
  const grpcurl = await run('grpcurl -plaintext -d "$BODY" "unix://$SOCKET" $GET', env);
  expect(grpcurl.stderr).toMatch(/Code: NotFound.*ERROR_CODE_NOT_FOUND/s);
  const buf = await run('buf curl --unix-socket "$SOCKET" --http2-prior-knowledge -d "$BODY" http://guest/$GET', env);
  expect(JSON.parse(buf.stderr)).toMatchObject({ code: "not_found", details: [{ type: "guestwire.v1.ErrorDetail" }] });
});

test("each tool gets through over TCP with the token, and not without it", async () => {
  const guarded = await startAgent({ args: ["--listen", "tcp:127.0.0.1:0"], env: { GUESTWIRE_AGENT_TOKEN: "secret" } });
  onTestFinished(() => guarded.stop());
  const HOST = guarded.addresses.find((address) => address.startsWith("tcp:")).slice("tcp:".length);
  const INFO = "guestwire.v1.SystemService/Info";
  for (const line of [
    'curl -sf --noproxy "*" -H "$HEADER" -H "Content-Type: application/json" -d {} http://$HOST/$INFO',
    'grpcurl -plaintext -H "$HEADER" $HOST $INFO',
    'buf curl --http2-prior-knowledge -H "$HEADER" --reflect-header "*" http://$HOST/$INFO',
  ]) {
    const allowed = await run(line, { HOST, INFO, HEADER: "Authorization: Bearer secret" });
    expect(JSON.parse(allowed.stdout), allowed.stderr).toMatchObject({ protocolRevision: 3 });
    const refused = await run(line, { HOST, INFO, HEADER: "Authorization: Bearer wrong" });
    expect([refused.code === 0, refused.stdout]).toEqual([false, ""]);
  }
});
