import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { runCli, runCliInShell } from "@guestwire/testing";
import { isRunning } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";
import { numbers, ownGateway, readEvents, sh, sharedGateway } from "../../fixtures/gateway.ts";

const t = sharedGateway();
const post = (path, body) => t.gateway.call("POST", `/v1/guests/box/${path}`, body);
const stream = async (body) => readEvents(await t.gateway.send("POST", "/v1/guests/box/exec/stream", body));

test("exec answers 200 with what the CLI's --json prints, whatever the exit", async () => {
  const { status, body } = await post("exec", { command: "cat; echo err >&2; exit 4", stdin: "in" });
  expect({ status, ...body, http: status }).toMatchObject({
    http: 200,
    exit: { code: 4 },
    stdout: "in",
    stderr: "err\n",
  });
  const printed = JSON.parse((await runCli(["exec", "--target", t.agent.target, "--json", "true"])).stdout);
  expect(Object.keys(body)).toEqual([...Object.keys(printed), "masked"]);
  const late = await post("exec", { argv: ["sleep", "600"], timeoutMs: 1 });
  expect(late).toMatchObject({ status: 200, body: { status: "timed_out" } });
  const long = await post("exec", { argv: ["seq", "1000"], maxOutputBytes: 10 });
  expect(long.body).toMatchObject({ stdout: "1\n2\n31000\n", truncated: true });
});

test("a line on stderr survives a flood on stdout", async () => {
  const { body } = await post("exec", { argv: sh("seq 500000; echo warning >&2; seq 500000") });
  expect(body).toMatchObject({ stderr: "warning\n", stderrCut: null, truncated: true });
});

test("a shell command keeps the PATH that was asked for, and may have no deadline", async () => {
  const request = { command: "echo $PATH; locale charmap", env: { PATH: "/asked:/usr/bin:/bin" }, timeoutMs: null };
  const durable = await t.gateway.log(await t.gateway.run(request));
  for (const { stdout } of [(await post("exec", request)).body, await (await stream(request)).rest(), durable])
    expect(stdout).toMatch(/(^|:)\/asked:.*\nUTF-8\n$/);
});

test("what is not text is refused, and not run with other bytes", async () => {
  expect((await post("exec", { argv: ["true"], env: { A: "\udcff" } })).body.message).toMatch(/lone surrogate/);
  const response = await fetch(`${t.gateway.url}/v1/guests/box/exec`, {
    method: "POST",
    headers: { authorization: `Bearer ${t.gateway.token}`, "content-type": "application/json" },
    body: Buffer.from('{"argv": ["echo", "\xff"]}', "latin1"),
  });
  expect([response.status, (await response.json()).message]).toEqual([400, expect.stringMatching(/not UTF-8/)]);
});

test("what cannot run is an error with a code", async () => {
  for (const path of ["exec", "exec/stream"]) {
    const missing = { status: 422, body: { code: "START_FAILED", detail: { errno: "ENOENT" } } };
    expect(await post(path, { argv: ["no-such-program"] })).toMatchObject(missing);
    for (const body of [{}, { argv: ["true"], command: "true" }]) expect((await post(path, body)).status).toBe(400);
  }
  expect((await post("exec", { argv: ["cat"], stdin: "x".repeat(16 << 20) })).status).toBe(413);
  expect((await t.gateway.call("POST", "/v1/guests/nobody/exec", { argv: ["true"] })).status).toBe(404);
});

test("exec/stream sends every byte between start and exit", async () => {
  const { all, stdout, stderr, exit } = await (await stream({ argv: sh("seq 1000000; echo err >&2") })).rest();
  expect(all[0]).toMatchObject({ event: "start", pid: expect.any(Number) });
  expect(stdout === numbers(1_000_000)).toBe(true);
  expect({ stderr, exit }).toMatchObject({ stderr: "err\n", exit: { exitCode: 0, sequence: stdout.length + 4 } });
});

test.each(["exec", "exec/stream"])("closing the connection of %s kills the tree", async (path) => {
  const file = join(t.agent.workspace, `${path.length}.pid`);
  const leave = new AbortController();
  const answer = fetch(`${t.gateway.url}/v1/guests/box/${path}`, {
    method: "POST",
    headers: { authorization: `Bearer ${t.gateway.token}`, "content-type": "application/json" },
    body: JSON.stringify({ argv: sh(`sleep 600 & echo $! >${file}.new; mv ${file}.new ${file}; yes`) }),
    signal: leave.signal,
  }).catch(() => {});
  await expect.poll(() => existsSync(file)).toBe(true);
  expect(isRunning(Number(readFileSync(file, "utf8")))).toBe(true);
  leave.abort();
  await answer;
  await expect.poll(() => isRunning(Number(readFileSync(file, "utf8")))).toBe(false);
});

test("secrets are redacted from output, records and errors", async () => {
  const secretEnv = { KEY: "opensesame" };
  const argv = [...sh('printf open; sleep 0.1; echo sesame; echo "$KEY" >&2'), "opensesame"];
  const redacted = { stdout: "**********\n", stderr: "**********\n" };
  const { body } = await post("exec", { argv, secretEnv });
  expect(body).toMatchObject(redacted);
  expect(await (await stream({ argv, secretEnv })).rest()).toMatchObject(redacted);
  expect(JSON.stringify([body, await post("exec", { argv: ["opensesame"], secretEnv })])).not.toContain("opensesame");
});

test("fs/write takes text or base64, and makes folders when asked", async () => {
  expect(await post("fs/write", { path: "a/b", text: "é" })).toMatchObject({ body: { detail: { errno: "ENOENT" } } });
  expect(await post("fs/write", { path: "a/b", text: "é", mkdir: true })).toMatchObject({
    status: 200,
    body: { size: 2 },
  });
  expect(readFileSync(join(t.agent.workspace, "a/b"), "utf8")).toBe("é");
  await post("fs/write", { path: "a/b", base64: "AP8=" });
  for (const bad of [{}, { base64: "!" }, { text: "", base64: "" }]) {
    expect((await post("fs/write", { path: "a/b", ...bad })).status).toBe(400);
  }
  expect([...readFileSync(join(t.agent.workspace, "a/b"))]).toEqual([0, 255]);
});

test("stats and health tell of the guest", async () => {
  const get = async (path) => (await t.gateway.call("GET", `/v1/guests/box/${path}`)).body;
  expect((await get("stats")).memory.totalBytes).toBeGreaterThan(0);
  const before = await get("health");
  expect(before).toMatchObject({ status: "ok", verbs: ["exec", "terminal", "files", "stats"] });
  const { instanceId } = (await post("restored", {})).body;
  expect(instanceId).not.toBe(before.instanceId);
  expect(await get("health")).toMatchObject({ instanceId });
});

test("a disabled verb is a 403 with a code and a hint", async () => {
  const { gateway } = await ownGateway([], ["--disable", "exec,files"]);
  expect((await gateway.call("GET", "/v1/guests/box/health")).body.verbs).toEqual(["stats"]);
  const run = { argv: ["true"] };
  for (const [path, body] of Object.entries({
    exec: run,
    "exec/stream": run,
    execs: run,
    "fs/write": { path: "a", text: "" },
  })) {
    const refusal = { status: 403, body: { code: "DISABLED", hint: expect.stringContaining("--disable") } };
    expect(await gateway.call("POST", `/v1/guests/box/${path}`, body), path).toMatchObject(refusal);
  }
});

test("the manual's examples work", async () => {
  const page = readFileSync(new URL("../../../../../docs/gateway.md", import.meta.url), "utf8");
  const blocks = [...page.matchAll(/```sh\n(api.*?)```/gs)].map(([, block]) => block);
  const example = blocks.join("").replaceAll("vm1", "box");
  const { stdout } = await runCliInShell(example, { env: { URL: t.gateway.url, TOKEN: t.gateway.token } });
  expect(stdout).toMatch(/"stdout":"Linux\\n".*event: stdout.*event: exit.*\nthrough\n/s);
  expect(stdout).toMatch(/\{"execs":\[\],"next":null\}1\n2\n3\n\{"line":\{"sequence":2,/);
});

test.each(["exec", "execs"])("%s refuses a shell command whose lines end with CR alone", async (route) => {
  const answer = await t.gateway.call("POST", `/v1/guests/box/${route}`, { command: "#!/bin/sh\recho a\r" });
  expect(answer).toMatchObject({ status: 400, body: { message: expect.stringContaining("CR alone") } });
});
