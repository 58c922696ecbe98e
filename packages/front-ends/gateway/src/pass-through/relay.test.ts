import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { connect } from "@guestwire/client";
import { runConformance } from "@guestwire/conformance";
import { ProcessService } from "@guestwire/protocol";
import { runCli, snapshotOf, startAgent } from "@guestwire/testing";
import { expect, onTestFinished, test } from "vitest";
import { callsTo, numbers, ownGateway, sh, sharedGateway, untilFile } from "../../fixtures/gateway.ts";
import { startNginx } from "../../fixtures/nginx.ts";

const t = sharedGateway(["--log-bytes", "16M"], ["--heartbeat-ms", "500"]);
const SUITE_MS = 900_000;
const faults = ({ results }) =>
  results.filter(({ verdict }) => !["passed", "unsupported", "skipped"].includes(verdict));
const passed = ({ results }) => results.filter(({ verdict }) => verdict === "passed").map(({ name }) => name);

// These groups of conformance cases depend on the path to the agent. The others mostly test the agent itself, so only
// the full tier runs them through the gateway.
const ON_THE_WIRE = [
  ...["wire", "errors", "access", "output", "backpressure", "input", "attach", "resume", "abandon"],
  ...["files", "tunnel", "stats"],
];

test("the conformance cases that depend on the wire pass through the gateway", { timeout: SUITE_MS }, async () => {
  const backend = { target: `${t.gateway.url}/guests/box`, token: t.gateway.token };
  const report = await runConformance({ backend, select: ON_THE_WIRE });
  expect(faults(report)).toEqual([]);
  expect(passed(report)).toEqual(expect.arrayContaining(["wire/grpc", "wire/grpc-web", "wire/http1", "access/token"]));
  expect(passed(report).length).toBeGreaterThan(200);
});

test("reloads of nginx that cut every stream lose and repeat nothing", async () => {
  const nginx = await startNginx(t.gateway.url, "100ms");
  const { token } = t.gateway;
  const states = [];
  const options = { token, ca: readFileSync(nginx.cert), onConnection: ({ state }) => states.push(state) };
  await using vm = await connect(`${nginx.secureUrl}/guests/box`, options);
  const child = await vm.spawn({ command: "cat" });
  const [writer, echoed] = [child.stdin.getWriter(), new Response(child.stdout).text()];
  const proxied = callsTo(nginx.url, token);
  const id = await proxied.run({ argv: sh(`seq 100000; ${untilFile("reloaded")}; seq 100000`) });
  const events = await proxied.events(id);
  await events.until(({ stdout }) => stdout);
  const cut = expect(events.rest()).rejects.toThrow();

  const round = numbers(300_000);
  for (let turn = 0; turn < 3; turn++) await Promise.all([writer.write(round), nginx.reload()]);
  await writer.close();
  expect((await echoed) === round.repeat(3)).toBe(true);
  expect(states).toEqual(expect.arrayContaining(["lost", "restored"]));

  await cut;
  writeFileSync(join(t.agent.workspace, "reloaded"), "");
  const rest = await proxied.log(id, "", { "last-event-id": events.log.lastId });
  expect(events.log.stdout + rest.stdout === numbers(100_000).repeat(2)).toBe(true);
  expect(await (await proxied.socket(id)).closed).toBe(1000);
});

test("what a path cannot carry is not declared on it, and is refused", async () => {
  const post = (method) => t.gateway.call("POST", `/guests/box/guestwire.v1.${method}`, {});
  await using direct = await connect(t.agent.target);
  await using http2 = await connect(`${t.gateway.url}/guests/box`, { token: t.gateway.token });
  const lacking = ({ capabilities }) => direct.info.capabilities.filter((name) => !capabilities.includes(name)).sort();
  expect(lacking(http2.info)).toEqual(["restored", "wire.frames"]);
  expect(lacking((await post("SystemService/Info")).body)).toEqual([
    "attach",
    "reflection",
    "restored",
    "tunnel",
    "tunnel.reverse",
    "wire.frames",
    "wire.grpc",
  ]);
  expect(await post("SystemService/Restored")).toMatchObject({ status: 501, body: { code: "unimplemented" } });
});

test.each(["ends at", "outlives"])(
  "a plain HTTP caller's repeat does not run after a restore, where a connection %s the snapshot",
  async (connection) => {
    const { gateway, agent } = await ownGateway();
    const post = (method, body) => gateway.call("POST", `/guests/box/guestwire.v1.${method}`, body);
    const { instanceId } = (await post("SystemService/Info", {})).body;
    const start = { command: "sh", args: ["-c", "echo once >> runs; sleep 0.5"], id: "once", instanceId };
    const untilAnswered = () =>
      expect.poll(async () => (await post("ProcessService/Exec", start)).status).not.toBe(503);
    const restore = snapshotOf(agent);
    if (connection === "ends at") await agent.crash();
    await untilAnswered();
    await restore();
    await untilAnswered();
    expect((await post("ProcessService/Exec", start)).body.message).toContain("the guest was restored");
    expect(readFileSync(join(agent.workspace, "runs"), "utf8")).toBe("once\n");
  },
);

test("Confirm reaches the guest", async () => {
  const call = (method, body) => t.gateway.call("POST", `/guests/box/guestwire.v1.${method}`, body);
  expect((await call("SystemService/Info", {})).body.capabilities).toContain("confirm");
  expect(await call("ProcessService/Confirm", { ids: ["unknown"] })).toEqual({ status: 200, body: {} });
});

test("a guest's own token stays in the gateway, and a guest that is gone or unknown says so", async () => {
  writeFileSync(join(t.agent.dir, "token"), "the-token-of-the-agent");
  const locked = await startAgent({ args: ["--token-file", join(t.agent.dir, "token")] });
  onTestFinished(locked.stop);
  await t.gateway.call("POST", "/v1/guests", {
    name: "locked",
    target: locked.target,
    token: "the-token-of-the-agent",
  });
  const env = { GUESTWIRE_TOKEN: t.gateway.token };
  const cat = (name) =>
    runCli(["exec", "--target", `${t.gateway.url}/guests/${name}`, "-i", "cat"], { env, input: "hi" });
  expect(await cat("locked")).toMatchObject({ code: 0, stdout: "hi" });
  await locked.stop();
  expect(await cat("locked")).toMatchObject({ code: 125, stderr: expect.stringContaining("guest locked is down") });
  expect(await cat("nobody")).toMatchObject({ code: 125, stderr: expect.stringContaining("there is no guest") });
});

test.each(["1.1", "2"])("over HTTP/%s, a guest that dies fails only its own calls", async (httpVersion) => {
  const { gateway, agent } = await ownGateway();
  const client = createClient(
    ProcessService,
    createConnectTransport({ baseUrl: `${gateway.url}/guests/box`, httpVersion }),
  );
  const options = { headers: { authorization: `Bearer ${gateway.token}` } };
  const execution = { case: "start", value: { id: "cat", command: "cat", openStdin: true } };
  const events = client.stream({ execution }, options)[Symbol.asyncIterator]();
  await events.next();
  const waiting = expect(client.wait({ id: "cat" }, options)).rejects.toThrow("[unavailable]");
  const streaming = expect(
    (async () => {
      while (!(await events.next()).done);
    })(),
  ).rejects.toThrow();
  await agent.kill("SIGKILL");
  await Promise.all([waiting, streaming]);
  const metrics = async () => (await gateway.call("GET", "/metrics")).body;
  await expect.poll(metrics).toContain('requests_open{kind="pass-through"} 0');
});
