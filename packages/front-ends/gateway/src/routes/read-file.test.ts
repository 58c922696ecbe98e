import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, readdirSync, readlinkSync, truncateSync, writeFileSync } from "node:fs";
import { connect } from "node:http2";
import { join } from "node:path";
import { agentForTest } from "@guestwire/testing/scoped";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { sharedGateway } from "../../fixtures/gateway.ts";

const MiB = 1024 * 1024;
const SECRET = "correct-horse-battery";
const t = sharedGateway();
const put = (name, content) => writeFileSync(join(t.agent.workspace, name), content);
const urlOf = (query, guest = "box") => `/v1/guests/${guest}/fs/read?${new URLSearchParams(query)}`;
const read = (query, guest) => t.gateway.call("GET", urlOf(query, guest));
const bytesOf = async (query, guest) =>
  Buffer.from(await (await t.gateway.send("GET", urlOf(query, guest))).arrayBuffer());

beforeAll(() => t.gateway.call("POST", "/v1/guests", { name: "keyed", target: t.agent.target, env: { KEY: SECRET } }));

test.each([0, 10, MiB, 5 * MiB + 1])("%i bytes come exactly, and as nothing that a browser runs", async (size) => {
  const content = randomBytes(size);
  put("é &.html", content);
  for (const guest of ["box", "keyed"])
    expect((await bytesOf({ path: "~/é &.html" }, guest)).equals(content)).toBe(true);
  for (const method of ["GET", "HEAD"]) {
    const { headers, body, status } = await t.gateway.send(method, urlOf({ path: "é &.html" }));
    await body?.cancel();
    expect({ status, ...Object.fromEntries(headers) }).toMatchObject({
      status: 200,
      "content-type": "application/octet-stream",
      "content-disposition": "attachment",
      "content-security-policy": "sandbox; default-src 'none'",
      "x-content-type-options": "nosniff",
    });
  }
});

test("takes a range, and gives each failure its status", async () => {
  put("digits", "0123456789");
  expect((await read({ path: "digits", offset: 2, length: 3 })).body).toBe("234");
  expect(await read({ path: "no" })).toMatchObject({ status: 404, body: { detail: { errno: "ENOENT" } } });
  expect(await read({ path: "." })).toMatchObject({ status: 422, body: { detail: { errno: "EISDIR" } } });
  for (const query of [{}, { path: "digits", usr: "app" }, { path: "digits", length: "" }, { path: "a\0" }])
    expect((await read(query)).status).toBe(400);
  expect((await fetch(t.gateway.url + urlOf({ path: "digits" }))).status).toBe(401);

  const { target } = await agentForTest({ args: ["--disable", "files"] });
  await t.gateway.call("POST", "/v1/guests", { name: "closed", target });
  expect(await read({ path: "digits" }, "closed")).toMatchObject({ status: 403, body: { code: "DISABLED" } });
  expect((await t.gateway.call("GET", "/v1/openapi.json")).body.paths).toHaveProperty(["/v1/guests/{name}/fs/read"]);
});

test.runIf(process.getuid() === 0)("has the user's rights", async () => {
  chmodSync(t.agent.dir, 0o755);
  put("private", "text");
  const asUser = () => read({ path: "private", user: "61234:61235" });
  expect((await asUser()).body).toBe("text");
  chmodSync(join(t.agent.workspace, "private"), 0o600);
  expect(await asUser()).toMatchObject({ status: 403, body: { code: "PERMISSION_DENIED" } });
});

test("a secret of the guest's entry is refused, unless it is to be masked or shown", async () => {
  put(".env", `KEY=${SECRET}\ncorrect`);
  expect(await read({ path: ".env" }, "keyed")).toMatchObject({ status: 403, body: { detail: { field: "secrets" } } });
  expect((await read({ path: ".env", secrets: "mask" }, "keyed")).body).toBe(`KEY=${"*".repeat(21)}\ncorrect`);
  expect((await read({ path: ".env", secrets: "show" }, "keyed")).body).toBe(`KEY=${SECRET}\ncorrect`);
});

test("a range that cuts a secret shows no part of it", async () => {
  put("cut", `KEY=${SECRET};rest`);
  const masked = `KEY=${"*".repeat(21)};rest`;
  for (const [offset, length] of [
    [0, 5],
    [24, 3],
    [10, 4],
    [0, 4],
    [25, 99],
    [10, undefined],
    [10, 0],
    [99, 1],
  ]) {
    const query = { path: "cut", offset, ...(length !== undefined && { length }) };
    const expected = masked.slice(offset).slice(0, length);
    expect((await read({ ...query, secrets: "mask" }, "keyed")).body).toBe(expected);
    expect(await read(query, "keyed")).toMatchObject(expected.includes("*") ? { status: 403 } : { body: expected });
  }
});

test("a late failure cuts the answer off in both versions of HTTP, before any of a secret", async () => {
  // The secret is split between two of the chunks that the guest sends.
  put("late", ".".repeat(4 * MiB - 5) + SECRET);
  await expect(bytesOf({ path: "late" }, "keyed")).rejects.toThrow();

  const session = connect(t.gateway.url);
  onTestFinished(() => session.destroy());
  const authorization = `Bearer ${t.gateway.token}`;
  const stream = session.request({ ":path": urlOf({ path: "late" }, "keyed"), authorization });
  let received = "";
  stream.on("data", (piece) => (received += piece));
  await once(stream, "error");
  expect(received).not.toContain("c");
});

test("a reader that stalls and then leaves frees the file in the guest", async () => {
  const path = join(t.agent.workspace, "huge");
  put("huge", "");
  truncateSync(path, 2 ** 40);
  const isOpen = () =>
    readdirSync(`/proc/${t.agent.pid}/fd`).some((fd) => {
      try {
        return readlinkSync(`/proc/${t.agent.pid}/fd/${fd}`) === path;
      } catch {
        return false;
      }
    });
  const { body } = await t.gateway.send("GET", urlOf({ path }));
  expect(isOpen()).toBe(true);
  await body.cancel();
  await expect.poll(isOpen).toBe(false);
  await t.gateway.send("HEAD", urlOf({ path }));
  await expect.poll(isOpen).toBe(false);
});
