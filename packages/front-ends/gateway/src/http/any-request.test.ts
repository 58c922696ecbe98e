import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { check, textOf } from "@guestwire/testing/fuzz";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { launchGateway, sh, sharedGateway } from "../../fixtures/gateway.ts";

const both = sharedGateway();

// The generated requests are harmless: no path leaves the workspace, no program does anything, and no route that dials
// a target is called.
const word = fc.constantFrom("", "a", "a/b", "é\n", "\0", "\ud800", "__proto__", "A=B", "x".repeat(5000));
const value = fc.oneof(
  word,
  fc.constantFrom(null, true, false, 0, 1, -1, 0.5, 2 ** 31, 1e300, [], {}),
  fc.dictionary(word, word, { maxKeys: 2 }),
);
const some = (...names) => fc.dictionary(fc.constantFrom(...names), value, { maxKeys: 2 });
const RUN = ["cwd", "env", "user", "timeoutMs", "stdin", "terminal", "encoding", "maxOutputBytes", "labels", "limits"];

async function send(method, path, headers, body) {
  const { url, token } = both.gateway;
  const sent = request(url, { method, path, headers: { authorization: `Bearer ${token}`, ...headers } }).end(body);
  const [response] = await once(sent, "response");
  return { status: response.statusCode, body: await text(response) };
}

test("any request to the routes is answered or refused, and is never the gateway's own failure", async () => {
  const start = fc.tuple(
    fc.constantFrom("exec", "exec/stream", "execs"),
    some(...RUN),
    fc.array(word, { maxLength: 1 }),
  );
  const json = fc.oneof(
    start.map(([route, more, args]) => [route, JSON.stringify({ argv: ["true", ...args], ...more })]),
    some("path", "text", "base64", "mkdir", "mode", "user").map((more) => [
      "fs/write",
      JSON.stringify({ path: "a", text: "", ...more }),
    ]),
    textOf("{", "}", '"a"', ":", "[", "null", "\uFEFF").map((body) => ["execs", body]),
  );
  const post = json.map(([route, body]) => ["POST", `/v1/guests/box/${route}`, body]);
  const tail = textOf("/", "%", "%00", "%ff", "?", "&", "cursor=", "limit=", "before=", "-1", "1e99", "events", "box");
  const get = fc
    .tuple(
      fc.constantFrom(
        "/v1/execs",
        "/v1/execs?label=a=",
        "/v1/execs?command=",
        "/v1/downloads/",
        "/v1/guests/box/fs/read?path=a",
        "/v1/guests",
        "/guests/",
        "//",
        "http://",
      ),
      tail,
    )
    .map(([start, end]) => ["GET", start + end.replace(/[^!-~]/gu, ""), undefined]);
  const header = textOf("a", ":", "[", "]", "localhost", "http://", "-1", "application/json", ";", "%");
  const headers = fc.dictionary(
    fc.constantFrom("host", "origin", "content-type", "idempotency-key", "last-event-id", "sec-websocket-protocol"),
    header.map((each) => each.replace(/[^ -~]/gu, "")),
    { maxKeys: 1 },
  );
  await check(
    fc.asyncProperty(fc.oneof(post, post, get), fc.oneof(fc.constant({}), headers), async (call, more) => {
      const [method, path, body] = call;
      const answer = await send(method, path, { "content-type": "application/json", ...more }, body);
      // An agent that is not root cannot change user, and the status for that refusal is 501.
      if (process.getuid() !== 0 && answer.body.includes('"capability":"user"')) expect(answer.status).toBe(501);
      else expect(answer.status, answer.body).toBeLessThan(500);
      expect(answer.body).not.toContain('"INTERNAL"');
    }),
    300,
  );
  expect(both.gateway.cli.stderr).not.toContain('"level":"error"');
});

test("any bytes on the way to a guest are refused or passed on", async () => {
  const type = fc.constantFrom("proto", "json", "connect+proto", "connect+json", "grpc-web", "grpc-web+json; a", "x");
  const body = textOf(
    "\0\0\0\0\0",
    "\0\0\0\0\x02",
    "\0\xff\0\0\0",
    "\x01",
    "{}",
    '{"id":"attach"',
    "}",
    "\x52\x06attach",
  );
  await check(
    fc.asyncProperty(fc.constantFrom("SystemService/Info", "ProcessService/Exec"), type, body, async (...call) => {
      const [method, type, body] = call;
      const headers = { "content-type": `application/${type}` };
      const answer = await send("POST", `/guests/box/guestwire.v1.${method}`, headers, Buffer.from(body, "latin1"));
      expect(answer.body).not.toMatch(/gateway failed|gateway lost|answer to Info|a fault in the agent/);
    }),
    200,
  );
});

test("any text frame that is no control gets an error, and the socket stays", async () => {
  const id = await both.gateway.run({ argv: ["cat"], stdin: true });
  const peer = await both.gateway.socket(id, "?readOnly=false");
  const control = fc.tuple(fc.constantFrom("resize", "signal", "other"), some("cols", "rows", "signal"));
  const frame = fc.oneof(
    fc.json(),
    fc.string(),
    control.map(([kind, more]) => JSON.stringify({ kind, ...more })).filter((each) => !each.includes('"signal":1}')),
  );
  await check(
    fc.asyncProperty(frame, async (sent) => {
      const errors = () => peer.frames.filter(({ kind }) => kind === "error");
      peer.frames.length = 0;
      peer.socket.send(sent);
      while (errors().length === 0) await once(peer.socket, "message");
      expect(errors()[0].code).toMatch(/^INVALID_/);
    }),
  );
  peer.control({ kind: "stdin_eof" });
  expect((await both.gateway.log(id)).exit).toMatchObject({ exitCode: 0 });
});

test("a body that is too large is refused before it has all been sent", async () => {
  for (const announced of [{ "content-length": 1 << 30 }, {}]) {
    const { url, token } = both.gateway;
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json", ...announced };
    const sent = request(`${url}/v1/guests/box/exec`, { method: "POST", headers }).on("error", () => {});
    sent.write(Buffer.alloc(announced["content-length"] ? 1 : (16 << 20) + 1, " "));
    const [response] = await once(sent, "response");
    expect([response.statusCode, await text(response)]).toEqual([413, expect.stringContaining("body_bytes")]);
    sent.destroy();
  }
});

test("its token, key and env files, and its guest's token, may have been saved on Windows", async () => {
  const agent = await agentForTest({ env: { GUESTWIRE_AGENT_TOKEN: "guest-s3cret" } });
  const [folder, data] = [folderForTest(), folderForTest()];
  const saved = (name, content, where = folder) => {
    writeFileSync(join(where, name), `\uFEFF${content.trim().replaceAll("\n", "\r\n")}\r\n`);
    return join(where, name);
  };
  const gateway = await launchGateway(
    [
      ...["--guest", `box=${agent.target}`, "--guest-token-file", `box=${saved("token", "guest-s3cret")}`],
      ...["--guest-env-file", `box=${saved("env", 'export A="a b"\nB=c')}`],
    ],
    data,
  );
  onTestFinished(gateway.stop);
  const id = await gateway.run({ argv: sh('echo "$A,$B." | base64') });
  // The gateway masks the values of an env file in the log, so the command prints them in base64.
  expect(atob((await gateway.log(id)).stdout)).toBe("a b,c.\n");
  await gateway.kill("SIGTERM");
  for (const name of ["token", "key"]) saved(name, readFileSync(join(data, name), "utf8"), data);
  await gateway.start();
  expect(atob((await gateway.log(id)).stdout)).toBe("a b,c.\n");
});
