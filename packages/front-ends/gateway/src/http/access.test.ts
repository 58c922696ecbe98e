import { once } from "node:events";
import { statSync } from "node:fs";
import { get } from "node:http";
import { connect } from "node:http2";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { startCommand } from "@guestwire/testing";
import { expect, onTestFinished, test } from "vitest";
import { openSocket, sharedGateway } from "../../fixtures/gateway.ts";

const t = sharedGateway(["--allow-host", "vms.example", "--allow-origin", "https://app.example"]);

test("the token is printed at the first start only, and the data is private", async () => {
  const { gateway } = t;
  expect((await gateway.kill("SIGTERM")).stderr).toContain(gateway.token);
  await gateway.start();
  expect((await gateway.call("GET", "/v1/guests")).status).toBe(200);
  expect(gateway.cli.stderr).not.toContain(gateway.token);
  for (const name of ["token", "key", "gateway.db", "gateway.db-wal"]) {
    expect(statSync(join(gateway.data, name)).mode & 0o777, name).toBe(0o600);
  }
});

test("the OpenAPI document has the routes' own limits, and each of its routes needs the token", async () => {
  const { paths, components } = (await t.gateway.call("GET", "/v1/openapi.json")).body;
  expect(components.schemas.StartRequest.properties.timeoutMs).toMatchObject({ minimum: 1, maximum: 86_400_000 });
  const routes = Object.entries(paths).flatMap(([path, item]) => Object.keys(item).map((method) => [method, path]));
  expect(routes).toHaveLength(25);
  for (const [method, path] of [...routes, ["get", "/v1/openapi.json"], ["post", "/guests/box/a.B/C"]]) {
    for (const authorization of ["", `Bearer ${t.gateway.token}x`]) {
      expect((await t.gateway.call(method, path, undefined, { authorization })).status, path).toBe(401);
    }
  }
});

test("a WebSocket needs the token and an allowed origin", async () => {
  const url = `${t.gateway.url.replace("http", "ws")}/v1/execs/${await t.gateway.run({ argv: ["true"] })}/stream`;
  const authorization = `Bearer ${t.gateway.token}`;
  await expect(openSocket(url, {})).rejects.toThrow("401");
  await expect(openSocket(url, { authorization, origin: "https://other.example" })).rejects.toThrow("403");
  expect(await (await openSocket(url, { authorization, origin: "https://app.example" })).closed).toBe(1000);
});

test("only known names and allowed origins are answered", async () => {
  const answer = async (headers) => (await once(get(`${t.gateway.url}/`, { headers }), "response"))[0].resume();
  const statuses = { "localhost:1": 200, "[::1]:1": 200, "VMS.example": 200, "other.example": 403 };
  for (const [host, status] of Object.entries(statuses)) expect((await answer({ host })).statusCode, host).toBe(status);
  for (const origin of ["null", "https://app.example.other.example", "http://127.0.0.1:1"]) {
    expect((await answer({ origin })).statusCode, origin).toBe(403);
  }
  expect((await answer({ origin: t.gateway.url })).statusCode).toBe(200);
  const { headers } = await t.gateway.send("GET", "/v1/guests", undefined, { origin: "https://app.example" });
  expect(headers.get("access-control-allow-origin")).toBe("https://app.example");
});

test("the API adds no guest that would run a program on the host, and no name twice", async () => {
  const add = async (name, target) => (await t.gateway.call("POST", "/v1/guests", { name, target })).status;
  expect([await add("a", "local:"), await add("a", "command:true")]).toEqual([403, 403]);
  expect([await add("a", "nonsense"), await add("a/b", t.agent.target)]).toEqual([400, 400]);
  expect(await add("box", t.agent.target)).toBe(409);
});

test("the routes and their events also speak HTTP/2, and are counted", async () => {
  const session = connect(t.gateway.url);
  onTestFinished(() => session.destroy());
  const headers = { ":method": "POST", authorization: `Bearer ${t.gateway.token}`, "content-type": "application/json" };
  const post = (path) =>
    text(session.request({ ...headers, ":path": `/v1/guests/box/${path}` }).end('{"command":"echo hi"}'));
  expect(JSON.parse(await post("exec")).stdout).toBe("hi\n");
  expect(await post("exec/stream")).toMatch(/event: start.*"data":"hi\\n".*event: exit/s);
  const { body } = await t.gateway.call("GET", "/metrics");
  expect(body).toContain('guestwire_gateway_guest_up{guest="box"} 1');
  expect(body).toMatch(/^guestwire_gateway_requests_total{kind="http",status="200"} [1-9]/m);
});

test("an offer to upgrade to h2c is passed over", async () => {
  const headers = ["-H", `authorization: Bearer ${t.gateway.token}`, "--json", '{"argv":["echo","hi"]}'];
  const { stdout } = await startCommand(["curl", "--http2", ...headers, `${t.gateway.url}/v1/guests/box/exec`]).result;
  expect(JSON.parse(stdout)).toMatchObject({ stdout: "hi\n" });
});
